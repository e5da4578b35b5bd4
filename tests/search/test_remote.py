import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from sitecascade import load_dataset, save_dataset
from sitecascade.search.grid import GridSearch
from tests.cli.commands import ENVIRONMENT
from tests.search.rings import create_detector, draw_rings, drop_timings

distributed = pytest.importorskip("distributed")


class WorkerKiller(distributed.SchedulerPlugin):
    """Kills the worker that has the only copy of the images, and later one of the other two, midway."""

    def __init__(self, scheduler, workers):
        self.scheduler, self.workers, self.finished = scheduler, workers, 0

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        self.finished += (start, finish) == ("processing", "memory")
        if finish == "processing" and len(self.workers) == 3:
            self.workers.pop(self.scheduler.tasks[key].processing_on.name).kill()
        elif self.finished == 9 and len(self.workers) == 2:
            self.workers.pop(self.scheduler.workers[worker].name).kill()


def test_a_cluster_that_loses_workers_gives_the_local_results(tmp_path, monkeypatch, caplog):
    # The workers start in another directory, where these relative paths do not exist.
    monkeypatch.chdir(tmp_path)
    save_dataset(draw_rings(16, 0), "rings", "coco")
    (tmp_path / "elsewhere").mkdir()
    train, validation = load_dataset("rings").split(0.6, 0.4)
    grid = {"n_stages": [0, 3, 6, 12], "n_samples": [60, 120, 180, 240, 300], "min_feature_size": [0.5]}
    caplog.set_level("INFO", "sitecascade")

    with ExitStack() as stack:
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        cluster = stack.enter_context(distributed.LocalCluster(n_workers=0, **loopback))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        command += ["--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        workers = {}
        for name in "abc":
            workers[name] = stack.enter_context(
                subprocess.Popen([*command, "--name", name], cwd="elsewhere", env=ENVIRONMENT)
            )
            stack.callback(workers[name].kill)
        cluster.wait_for_workers(3, timeout=120)
        cluster.scheduler.add_plugin(WorkerKiller(cluster.scheduler, workers))
        remote = GridSearch(
            create_detector(n_stages=6, n_samples=120, min_feature_size=0.5),
            grid,
            n_seeds=2,
            scheduler=cluster.scheduler_address,
        ).fit(train, validation)

    assert len(workers) == 1
    assert "sending the images again" in caplog.text
    local = GridSearch(create_detector(n_stages=6, n_samples=120, min_feature_size=0.5), grid, n_seeds=2, n_jobs=1).fit(
        train, validation
    )
    assert np.isfinite(remote.cv_results_["mean_test_score"]).sum() == 15
    np.testing.assert_equal(drop_timings(remote.cv_results_), drop_timings(local.cv_results_))
    assert remote.best_params_ == local.best_params_
