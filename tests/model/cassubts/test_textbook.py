import numpy as np

from benchmarks.yardsticks.textbook import cascades_per_second, equal_pair
from cassubts.pipeline.shards import Shards


def test_stock_layers_give_the_same_outputs_and_train(shard_folder):
    network, cascades = equal_pair(Shards(shard_folder), np.arange(20))
    before = network.gat.att_src.clone()
    assert cascades_per_second(network, cascades, 10) > 0
    assert not network.gat.att_src.equal(before)
