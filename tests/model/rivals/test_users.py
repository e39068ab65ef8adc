import numpy as np


def test_the_vocabulary_is_the_most_frequent_users_of_the_training_rows(small, untrained):
    model, _, _ = untrained("deephawkes", small, min_cascades=1, max_users=3)
    assert model.fitted["vocabulary"]["user"].to_list() == ["a", "b", "c"]
    model.survey(small.view(), np.array([1]))
    assert model.fitted["vocabulary"]["user"].to_list() == ["a", "s", "x"]
    assert model.user_numbers(small.graphs(users=True)).tolist() == [0, 1, 0, 0, 0, 0, 0, 0, 0, 2, 1, 3]


def test_a_made_up_root_is_nobody(prep, untrained):
    shards = prep([f"{name}\t-1\t1464750000\t1\t -1/u{name}:5\n" for name in "12"])
    model, network, batch = untrained("deephawkes", shards, min_cascades=2)
    assert model.fitted["vocabulary"].is_empty()
    assert network(batch).isfinite().all()
