import os
import signal

import numpy as np
from distributed import Client, LocalCluster

import sbilens
from sbilens.images import simulate
from sbilens.shards import map_shards


def test_results_keep_their_order_at_any_worker_count():
    for workers in (1, 2):
        assert list(map_shards(abs, range(-20, 0), workers=workers, description="")) == list(
            range(20, 0, -1)
        )


def test_a_cluster_that_loses_a_worker_writes_the_local_file(tmp_path, monkeypatch):
    local = sbilens.simulate("images-des", tmp_path / "local.h5", n=12_000, workers=1)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim, finished = min(client.run(os.getpid).values()), []

        def kill_midway(*arguments, **keywords):
            for result in map_shards(*arguments, **keywords):
                finished.append(True)
                if len(finished) == 2:
                    os.kill(victim, signal.SIGKILL)
                yield result

        monkeypatch.setattr(simulate, "map_shards", kill_midway)
        remote = sbilens.simulate(
            "images-des", tmp_path / "remote.h5", n=12_000, workers=cluster.scheduler_address
        )
    assert len(finished) > 4
    assert np.array_equal(*(sbilens.ImageData.read(path).images for path in (local, remote)))
