import torch
from torch.testing import assert_close

from cassubts.model.neural.layers import sparse_product, tanh


def test_a_sparse_product_equals_the_dense_one_and_so_does_its_gradient():
    torch.manual_seed(0)
    row, column = torch.tensor([[0, 0, 2, 2, 2], [1, 2, 0, 1, 2]])
    weight, x = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 5), (3, 6)))
    dense = x.new_zeros(2, 4, 3)
    dense[:, row, column] = weight
    assert_close(sparse_product(row, column, weight, x, 4), dense @ x)
    assert torch.autograd.gradcheck(lambda weight, x: sparse_product(row, column, weight, x, 4), (weight, x))


def test_a_sparse_product_with_no_entries_is_zero():
    none, x = torch.zeros(0, dtype=torch.long), torch.ones(2, 3, requires_grad=True)
    product = sparse_product(none, none, torch.zeros(1, 0), x, 2)
    assert not product.any()
    assert not torch.autograd.grad(product.sum(), x)[0].any()


def test_tanh_is_torchs():
    x = torch.tensor([-1e4, -2, -1e-3, 0, 0.5, 1e4])
    assert_close(tanh(x), x.tanh())
