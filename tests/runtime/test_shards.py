import os
import signal
from dataclasses import asdict
from unittest import mock

import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster

import sbilens
from sbilens.embeddings.base import Embedding
from sbilens.images import simulate
from sbilens.models import model as models
from sbilens.models import passes
from sbilens.runtime.shards import map_shards


@pytest.fixture(scope="module")
def cluster():
    """Dask starts a new worker for each that is killed."""
    with (
        mock.patch.dict(os.environ),  # Dask sets one thread there, which later tests would inherit
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield cluster.scheduler_address, client


@pytest.fixture
def lose_a_worker(cluster, monkeypatch):
    """Makes a module's shards kill a worker after the second result; gives the results' tally."""
    finished = []

    def kill_midway(*arguments, **keywords):
        cluster[1].wait_for_workers(2)
        victim = min(cluster[1].run(os.getpid).values())
        for result in map_shards(*arguments, **keywords):
            finished.append(True)
            if len(finished) == 2:
                os.kill(victim, signal.SIGKILL)
            yield result

    def arm(module):
        monkeypatch.setattr(module, "map_shards", kill_midway)
        return finished

    return arm


def test_results_keep_their_order_at_any_worker_count():
    for workers in (1, 2):
        assert list(map_shards(abs, range(-20, 0), workers=workers, description="")) == list(
            range(20, 0, -1)
        )


def test_tasks_are_made_only_as_they_are_needed():
    tasks = iter(range(100))
    results = map_shards(abs, tasks, workers=2, description="", count=100)
    assert next(results) == 0 and next(tasks) < 10
    results.close()


@pytest.mark.parametrize(("startup", "stays"), [(60, True), (1e-9, False)])
def test_workers_start_only_for_a_job_that_repays_them(startup, stays):
    places = map_shards(
        lambda _: os.getpid(), range(9), workers=2, description="", startup_seconds=startup
    )
    assert (set(places) == {os.getpid()}) == stays


@pytest.mark.parametrize("workers", [0, 1025, "two"])
def test_unusable_workers_are_refused(workers, tmp_path):
    with pytest.raises(ValueError, match="workers: must be"):
        sbilens.simulate("images-des", tmp_path / "out.h5", n=5, workers=workers)
    assert not list(tmp_path.iterdir())


def test_a_dead_local_worker_gives_a_message():
    with pytest.raises(OSError, match="fewer workers"):
        list(map_shards(os._exit, [1, 1], workers=2, description=""))


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_writes_the_local_file(tmp_path, cluster, lose_a_worker):
    local = sbilens.simulate("images-des", tmp_path / "local.h5", n=12_000, workers=1)
    finished = lose_a_worker(simulate)
    remote = sbilens.simulate("images-des", tmp_path / "remote.h5", n=12_000, workers=cluster[0])
    assert len(finished) > 4
    assert np.array_equal(*(sbilens.ImageData.read(path).images for path in (local, remote)))


def test_a_cluster_that_loses_a_worker_infers_the_local_posteriors(
    tmp_path, cluster, lose_a_worker, image_model, source_images
):
    local = sbilens.infer(image_model, source_images, tmp_path / "a.h5", draws=20, workers=1)
    finished = lose_a_worker(passes)
    remote = sbilens.infer(
        image_model, source_images, tmp_path / "b.h5", draws=20, workers=cluster[0]
    )
    assert len(finished) > 8
    np.testing.assert_equal(asdict(remote), asdict(local))


@pytest.mark.parametrize("kind", ["own network", "recipe=default", "recipe=inverse_distance"])
def test_local_workers_change_no_models_posteriors(
    tmp_path, monkeypatch, few_images, few_sightlines, kind
):
    class Flat(Embedding):
        def __init__(self):
            super().__init__(features=4)
            self.layer = torch.nn.LazyLinear(4)
            self.layer(torch.tensor(sbilens.ImageData.read(few_images).images[:1]).flatten(1))

        def forward(self, images):
            return self.layer(images.flatten(1)).tanh(), torch.zeros(())

    own = kind == "own network"
    source = few_images if own else few_sightlines
    model = sbilens.train(
        "demo",
        source=source,
        output=tmp_path / "model",
        overrides=["epochs=1"] + [kind] * (not own),
        network=Flat() if own else None,
    )
    monkeypatch.setattr(passes, "WORKER_STARTUP_SECONDS", 0)
    monkeypatch.setattr(models.Model, "rows_per_pass", 50)
    one, two = (
        sbilens.infer(model, source, tmp_path / "out.h5", draws=20, workers=workers)
        for workers in (1, 2)
    )
    assert np.isfinite(one.samples).all()
    np.testing.assert_equal(asdict(one), asdict(two))


def test_a_shard_leaves_torchs_threads_as_they_were(request):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    before = torch.__config__.parallel_info()
    inside = map_shards(lambda _: torch.get_num_threads(), [0], workers=1, description="")
    assert list(inside) == [1]
    assert torch.__config__.parallel_info() == before
