import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

from sbilens.embeddings.bayesian_graph import BayesianGraphNetwork
from sbilens.embeddings.cnn import PaperCNN, ResidualCNN
from sbilens.embeddings.deep_set import DeepSet

GRAPH_NETWORKS = [lambda: BayesianGraphNetwork(3), lambda: DeepSet(3, selection_band=2)]


def field(size, seed):
    rng = np.random.default_rng(seed)
    magnitudes = rng.uniform(20, 25, (size, 3))
    magnitudes[::5, 0] = np.inf
    return rng.uniform(-40, 40, (size, 2)), magnitudes, rng.normal(size=(size, 2))


def graphs(*fields):
    """Made by torch-geometric itself."""
    tensors = ([torch.tensor(column).float() for column in own] for own in fields)
    return Batch.from_data_list([Data(pos=pos, x=x, y=y) for pos, x, y in tensors])


def prepared(build):
    torch.manual_seed(0)
    network = build().eval()
    network.fit_scales(graphs(*(field(size, size) for size in (50, 100, 200))))
    return network.requires_grad_(False)


@pytest.mark.parametrize("build", GRAPH_NETWORKS)
def test_a_summary_ignores_batch_mates_and_galaxy_order(build):
    network, fields = prepared(build), [field(size, size) for size in (0, 1, 9000, 170)]
    together = network(graphs(*fields))[0]
    assert together.isfinite().all()
    assert not torch.allclose(together[1], together[3], atol=1e-3)
    for row, own in enumerate(fields):
        reordered = [column[::-1].copy() for column in own]
        torch.testing.assert_close(
            network(graphs(reordered))[0][0], together[row], atol=1e-4, rtol=1e-3
        )


@pytest.mark.parametrize("build", GRAPH_NETWORKS)
def test_galaxy_labels_reach_the_loss_and_never_the_summary(build):
    network, (position, magnitudes, labels) = prepared(build).train(), field(100, 1)
    results = []
    for shift in (0, 3):
        torch.manual_seed(1)
        results.append(network(graphs((position, magnitudes, labels + shift))))
    assert torch.equal(results[0][0], results[1][0])
    assert results[1][1] > results[0][1]


@pytest.mark.parametrize("build", GRAPH_NETWORKS)
def test_joined_batches_give_both_results(build):
    network = prepared(build)
    first, second = graphs(field(30, 1), field(0, 2)), graphs(field(600, 3))
    apart = torch.cat([network(first)[0], network(second)[0]])
    torch.testing.assert_close(network(network.join(first, second))[0], apart, atol=1e-5, rtol=1e-4)


def test_the_default_graph_network_ignores_rotation():
    network, (position, *rest) = prepared(GRAPH_NETWORKS[1]), field(100, 1)
    turned = position @ np.array([[0.6, 0.8], [0.8, -0.6]])
    torch.testing.assert_close(
        network(graphs((turned, *rest)))[0], network(graphs((position, *rest)))[0]
    )


def test_dropout_members_differ_and_repeat():
    network, batch = prepared(GRAPH_NETWORKS[0]), graphs(field(50, 1))
    members = network.members(batch)
    assert members.shape == (1, 20, 50)
    assert members.std(dim=1).mean() > 1e-4
    assert torch.equal(members, network.members(batch))


def test_the_paper_cnn_has_the_published_shapes():
    network, maps, shapes = PaperCNN(1, 40), torch.zeros(2, 1, 40, 40), []
    for layer in network.convolutions:
        maps = layer(maps)
        if isinstance(layer, torch.nn.Conv2d | torch.nn.MaxPool2d):
            shapes.append(tuple(maps.shape[1:3]))
    assert shapes == [(8, 42), (8, 21), (16, 21), (16, 10), (32, 10), (32, 5)]
    assert network.summary(maps).shape == (2, 20)


@pytest.mark.parametrize("side", [12, 33, 47, 100])
@pytest.mark.parametrize(
    "build", [PaperCNN, lambda *size: ResidualCNN(*size, width=4, contrast=True)]
)
def test_cnns_take_any_size_and_any_units(build, side):
    torch.manual_seed(0)
    network, images = build(2, side).eval(), torch.randn(3, 2, side, side)
    summaries = []
    for unit in (1.0, 1e-3):
        network.fit_scales(images * unit)
        summaries.append(network(images * unit)[0])
    assert summaries[0].shape == (3, network.features)
    torch.testing.assert_close(*summaries, atol=1e-4, rtol=1e-3)


def test_the_paper_network_sums_its_galaxies_in_the_pooling_and_the_loss():
    network, own = prepared(lambda: BayesianGraphNetwork(3, dropout=0)).train(), field(100, 1)
    once, twice = graphs(own), graphs([np.concatenate([column] * 2) for column in own])
    nodes, context, block = torch.randn(100, 50), torch.randn(1, 50), network.blocks[0]
    torch.testing.assert_close(
        block.pooled(nodes.repeat(2, 1), context, twice), 2 * block.pooled(nodes, context, once)
    )
    loss, doubled, repeated = (float(network(each)[1]) for each in (once, twice, graphs(own, own)))
    assert doubled == pytest.approx(2 * loss, rel=0.2)
    assert repeated == pytest.approx(loss, rel=1e-4)


def test_aligned_patches_keep_the_batch_in_order_and_the_summaries_as_they_are():
    network, images = ResidualCNN(1, 24, width=4).eval(), torch.randn(6, 1, 24, 24)
    images[3:] = 0
    summaries, _, compared = network.with_aligned(images)
    torch.testing.assert_close(summaries, network(images)[0])
    for features in compared:
        lit, blank = features.chunk(2)
        assert lit.any() and not blank.any()
