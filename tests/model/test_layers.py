import pytest
import torch
from torch.testing import assert_close

from cassubts.model.neural.layers import tanh
from cassubts.model.neural.lstm import lstm_step
from cassubts.model.neural.sparse import Sparse, attend, linear_map, sparse_product


def test_a_sparse_product_equals_the_dense_one_and_so_does_its_gradient():
    torch.manual_seed(0)
    row, column = torch.tensor([[0, 0, 2, 2, 2], [1, 2, 0, 1, 2]])
    weight, x = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in (5, (3, 6)))
    dense = x.new_zeros(4, 3)
    dense[row, column] = weight
    assert_close(sparse_product(row, column, weight, x, 4), dense @ x)
    assert torch.autograd.gradcheck(lambda weight, x: sparse_product(row, column, weight, x, 4), (weight, x))


def test_a_sparse_product_with_no_entries_is_zero():
    none, x = torch.zeros(0, dtype=torch.long), torch.ones(2, 3, requires_grad=True)
    product = sparse_product(none, none, torch.zeros(0), x, 2)
    assert not product.any()
    assert not torch.autograd.grad(product.sum(), x)[0].any()


def test_attention_equals_a_dense_softmax_and_so_does_its_gradient():
    torch.manual_seed(0)
    row, column, count = torch.tensor([[0, 0, 1, 2, 2, 2], [1, 3, 1, 0, 1, 2], [1, 5, 2, 1, 1, 3]])
    score, x = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 6), (4, 3)))
    dense = x.new_full((2, 3, 4), -torch.inf)
    dense[:, row, column] = score + count.double().log()
    assert_close(attend(row, column, score, count, x, 3), torch.cat([*dense.softmax(2) @ x], 1))
    assert torch.autograd.gradcheck(lambda score, x: attend(row, column, score, count, x, 3), (score, x))
    assert attend(row, column, 1e4 * score.float(), count, x.float(), 3).isfinite().all()


def test_tanh_is_torchs():
    x = torch.tensor([-1e4, -2, -1e-3, 0, 0.5, 1e4])
    assert_close(tanh(x), x.tanh())


def test_a_fixed_sparse_matrix_and_its_transpose_equal_the_dense_ones():
    row, column = torch.tensor([[0, 0, 2, 2], [2, 1, 0, 2]])
    weight, x = torch.tensor([1.0, 2, 3, 4]).double(), torch.arange(6.0).view(3, 2).double().requires_grad_()
    matrix, dense = Sparse(row, column, weight, 4, 3), x.new_zeros(4, 3).index_put((row, column), weight)
    product = linear_map(lambda x: matrix @ x, lambda x: matrix.T @ x)
    assert_close(product(x), dense @ x)
    assert torch.autograd.gradcheck(product, x)


@pytest.mark.parametrize("states", [0, 2])
def test_the_gradient_of_an_lstm_step(states):
    torch.manual_seed(0)
    weight, cell, *hidden = (torch.randn(*shape).double().requires_grad_() for shape in ((7, 8), *[(5, 2)] * 3))
    given = [torch.randn(5, 3).double()]
    assert torch.autograd.gradcheck(lambda w, c, *h: lstm_step(w, c, given, h), (weight, cell, *hidden[:states]))
