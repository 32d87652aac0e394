"""Kills, Ctrl-C, full disks, closed pipes, read-only installs, threads and child processes."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mrfdsl
from mrfdsl.api import storage
from mrfdsl.learners import training

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and devices")

MACHINE = (Path(__file__).parents[2] / "examples" / "rbm.mrf").read_text()
ISING = "var x[30]: bit\nclique (x[i], x[j]) for i, j in pairs(30) with l2(1)"
DATA = (np.random.default_rng(0).random((400, 30)) < np.random.default_rng(1).random((400, 1))).astype(int)
COMMAND = [sys.executable, "-m", "mrfdsl"]


def quick_fit(seed):
    return mrfdsl.parse(MACHINE).fit(DATA, "pcd", max_iter=50, seed=seed).theta


@pytest.mark.parametrize(
    ("text", "learner", "options"),
    [(MACHINE, "pcd", {"max_iter": 90}), (ISING, "cd", {"max_iter": 90}), (ISING, "pseudolikelihood", {})],
    ids=range(3),
)
def test_a_fit_that_dies_at_checkpoints_ends_as_an_unbroken_one(text, learner, options, tmp_path, monkeypatch):
    model, save, deaths = mrfdsl.parse(text), storage.save, []

    def save_and_die(fit, path):
        save(fit, path)
        if fit.iterations % 7 == 3 and fit.iterations not in deaths:
            deaths.append(fit.iterations)
            raise SystemExit

    whole, resumed = model.fit(DATA, learner, seed=5, **options), None
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(training, "_CHECKPOINT_SHARE", np.inf)
    monkeypatch.setattr(storage, "save", save_and_die)
    (tmp_path / ".so.far.0123abcd.tmp").write_text("what an earlier kill left")
    while resumed is None:
        try:
            resumed = model.fit(DATA, learner, seed=5, checkpoint=tmp_path / "so.far", resume=True, **options)
        except SystemExit:
            continue
    assert len(deaths) > 2 and [path.name for path in tmp_path.iterdir()] == ["so.far"]
    assert resumed.theta == pytest.approx(whole.theta, rel=0, abs=0 if options else 1e-5)


def test_resuming_something_else_is_refused():
    fit = mrfdsl.parse(MACHINE).fit(DATA, "pcd", max_iter=5, seed=0)
    with pytest.raises(mrfdsl.OptionError, match="different data"):
        mrfdsl.parse(MACHINE).fit(1 - DATA, "pcd", max_iter=5, resume=fit)


def test_ctrl_c_saves_the_fit_so_far(tmp_path):
    (tmp_path / "m.mrf").write_text(ISING)
    (tmp_path / ".m.fit.checkpoint.0123abcd.tmp").write_text("what an earlier kill left")
    np.save(tmp_path / "d.npy", DATA)
    arguments = ["fit", "m.mrf", "d.npy", "--learner", "pcd", "--opt", "max_iter=100000000"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        while child.poll() is None and not (tmp_path / "m.fit.checkpoint").exists():
            time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        assert "--resume" in child.stderr.read()
    assert child.returncode == 130
    assert mrfdsl.load(tmp_path / "m.fit").iterations > 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d.npy", "m.fit", "m.mrf"]


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    fit = mrfdsl.parse("var a: bit\nclique (a)").fit({"a": [0, 1]})
    (tmp_path / "a.fit").write_text("earlier")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(mrfdsl.DataError, match="No space left"):
        fit.save(tmp_path / "a.fit")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_fit_can_go_to_a_device(tmp_path):
    fit = mrfdsl.parse(ISING).fit(DATA, max_iter=1)
    fit.save(os.devnull)
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        content = pool.submit(pipe.read_bytes)
        fit.save(pipe)
        (tmp_path / "a.fit").write_bytes(content.result())
    assert (mrfdsl.load(tmp_path / "a.fit").theta == fit.theta).all()


def test_a_closed_pipe_and_a_full_output(tmp_path):
    (tmp_path / "m.mrf").write_text("var a: bit")
    command = [*COMMAND, "sample", tmp_path / "m.mrf", "-n", "200000", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert child.stderr.read() == b""
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_nowhere_to_cache_compiled_code(tmp_path):
    """A file in the way of each cache folder blocks it even for root."""
    package = shutil.copytree(
        Path(mrfdsl.__file__).parent, tmp_path / "mrfdsl", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "kernels" / "__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    call = "a.advance(n.ones(4), n.ones(4), 0.5, n.array([0, 4]), n.ones(1))"
    program = f"import numpy as n, mrfdsl.kernels.steps as a; print(a.__file__, *{call})"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env={**environment, "HOME": os.devnull}, text=True
    )
    assert printed.split() == [str(package / "kernels" / "steps.py"), "4.0"]


def test_commands_need_no_home_folder(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MPL", "XDG"))}
    survey = Path(__file__).parents[2] / "examples" / "survey"
    for line in (f"fit {survey}.mrf {survey}.csv --weights count", "plot survey.fit -o survey.png"):
        subprocess.run([*COMMAND, *line.split()], cwd=tmp_path, env={**environment, "HOME": os.devnull}, check=True)
    assert (tmp_path / "survey.png").read_bytes().startswith(b"\x89PNG")


def test_two_fits_in_two_threads():
    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(list(pool.map(quick_fit, [1, 2])), [quick_fit(1), quick_fit(2)])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_child_processes(start):
    lattice = mrfdsl.parse(
        "var s[4000]: spin\nclique (s[i], s[(i + 1) % 4000]) for i in 4000: log([[2, 1], [1, 2]])"
    ).at()
    options = {"n": 128, "sweeps": 20, "method": "gibbs", "seed": 0, "threads": 2}
    here = lattice.sample(**options)
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert (pool.apply_async(lattice.sample, (), options).get(120)["s"] == here["s"]).all()
        fit = pool.apply_async(mrfdsl.parse(MACHINE).fit, (DATA, "pcd"), {"max_iter": 50, "seed": 1}).get(120)
    assert (fit.theta == quick_fit(1)).all()
