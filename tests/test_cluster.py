"""Against a real `dask scheduler` and two `dask worker` processes on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import mrfdsl
from mrfdsl.learners import training

ISING = mrfdsl.parse("set Item = columns\nvar x[Item]: bit\nclique (x[i], x[j]) for i, j in pairs(Item) with l2(1)")
RNG = np.random.default_rng(0)
ROWS = (RNG.random((30_000, 30)) < RNG.random((30_000, 1))).astype(int)


@contextmanager
def started(folder):
    """The scheduler's address, and the three processes."""
    file = folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    commands = [
        ["scheduler", "--port", "0"],
        *[["worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder]] * 2,
    ]
    with ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(
                stack.enter_context(
                    subprocess.Popen([sys.executable, "-m", "dask", *command, *common], stderr=subprocess.DEVNULL)
                )
            )
            stack.callback(processes[-1].kill)
        with Client(scheduler_file=file, set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(file.read_text())["address"], processes


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with started(tmp_path_factory.mktemp("cluster")) as (address, _):
        yield address


def test_dhfr_takes_the_same_steps(address, shared):
    model, data = mrfdsl.load(shared / "models/protein.mrf"), shared / "data/protein/DHFR.a2m"
    here, there = (
        model.fit(data, focus="DYR_ECOLI", reweight=0.8, max_iter=5, cluster=cluster) for cluster in (None, address)
    )
    assert there.objective == pytest.approx(here.objective, abs=2)


def test_conll_takes_the_same_steps(address, shared):
    model, data = mrfdsl.load(shared / "models/chunker.mrf"), shared / "data/conll2000/test.txt"
    here, there = (
        model.fit(data, format="conll", names="word,pos,chunk", max_iter=15, cluster=cluster)
        for cluster in (None, address)
    )
    assert there.objective == pytest.approx(here.objective, rel=1e-4)


def test_a_bootstrap_restarts_and_annealing_are_the_same(address):
    mixture = mrfdsl.parse(
        "set Item = columns\nvar x[Item]: bit\nhidden k: 2\nclique (k, x[i]) for i in Item with l2(1)"
    )

    def results(cluster):
        fit = ISING.fit(ROWS[:300, :5], bootstrap=6, seed=0, cluster=cluster)
        restarted = mixture.fit(ROWS[:300, :5], seed=0, restarts=3, cluster=cluster)
        return [*fit.estimates()["std_error"], restarted.objective, fit.log_z(method="ais", steps=20, cluster=cluster)]

    assert results(address) == pytest.approx(results(None))


def test_an_rbm_scores_as_well(address):
    machine = mrfdsl.load(Path(__file__).parents[1] / "examples/rbm.mrf", K=8)
    frame = dask.dataframe.from_pandas(pd.DataFrame(ROWS), 3)
    here = machine.fit(ROWS, "pcd", max_iter=600, seed=0)
    there = machine.fit(frame, "pcd", max_iter=600, seed=0, cluster=address)
    assert there.log_prob(ROWS).mean() == pytest.approx(here.log_prob(ROWS).mean(), abs=0.1)


def test_a_dask_frame_with_ones_own_client(address):
    frame = dask.dataframe.from_pandas(pd.DataFrame(ROWS).add_prefix("q"), 3)
    with Client(address, set_as_default=False) as client:
        there = ISING.fit(frame, "pseudolikelihood", cluster=client)
        assert client.status == "running"
    assert there.objective == pytest.approx(ISING.fit(ROWS, "pseudolikelihood").objective, rel=1e-7)


def test_losing_a_worker_and_then_the_scheduler(tmp_path, monkeypatch):
    whole, train = ISING.fit(ROWS, "pseudolikelihood"), training.train

    def killing(victim):
        def watched(steps):
            for step in steps:
                if step.iteration == 3:
                    victim.kill()
                    time.sleep(0.2)
                yield step

        monkeypatch.setattr("mrfdsl.api.fitting.train", lambda steps, *rest: train(watched(steps), *rest))

    with started(tmp_path) as (address, (scheduler, worker, _)):
        killing(worker)
        assert ISING.fit(ROWS, "pseudolikelihood", cluster=address).objective == pytest.approx(
            whole.objective, rel=1e-7
        )
        killing(scheduler)
        with pytest.raises(mrfdsl.ClusterError, match="scheduler is gone"):
            ISING.fit(ROWS, "pseudolikelihood", cluster=address, checkpoint=tmp_path / "so.far")
    assert mrfdsl.load(tmp_path / "so.far").iterations == 3
    assert ISING.fit(ROWS, "pseudolikelihood", resume=tmp_path / "so.far").objective == pytest.approx(
        whole.objective, rel=1e-7
    )


def test_a_local_cluster_listens_on_loopback_only():
    import psutil

    from mrfdsl.cluster import connected

    with connected("local:1") as cluster:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = {c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"}
        assert (cluster.keep(abs, -1)(), listening) == (1, {"127.0.0.1"})
