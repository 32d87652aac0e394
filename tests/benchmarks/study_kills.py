"""Kill `mrfdsl fit` at 20 random moments, resuming each time, and compare its end with that of an unbroken run."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import shared
from workloads import levels

import mrfdsl

KILLS = 20
# The command itself, but with checkpoints so close that many kills fall within one.
COMMAND = (
    "from mrfdsl.learners import training as t; t._SECONDS_BETWEEN_CHECKPOINTS, t._CHECKPOINT_SHARE = 0, 0.5;"
    "from mrfdsl.cli import main; main()"
)
JOBS = {  # the model, its data, its options, and the most seconds from a checkpoint to the kill
    "pcd": ("rbm", levels((2000, 100)), ["--set", "K=50", "--opt", "max_iter=4000"], 0.2),
    "pseudolikelihood": ("triples", levels((300, 20)), ["--set", "ridge=0.001"], 0.004),
}


def stamp(path):
    return path.exists() and path.stat().st_mtime_ns


def study(learner, folder, rng):
    name, data, options, reach = JOBS[learner]
    np.save(folder / "data.npy", data)
    fit = [sys.executable, "-c", COMMAND, "fit", shared(f"models/{name}.mrf"), folder / "data.npy", *options]
    fit += ["--learner", learner, "--seed", "0", "--quiet", "--resume", "-o"]
    subprocess.run([*fit, folder / "whole.fit"], check=True, capture_output=True)
    checkpoint, reached = folder / "broken.fit.checkpoint", []
    for _ in range(KILLS):
        with subprocess.Popen([*fit, folder / "broken.fit"], stdout=subprocess.DEVNULL) as child:
            for _ in range(3):  # the first checkpoint only repeats where it stood
                before = stamp(checkpoint)
                while stamp(checkpoint) == before and child.poll() is None:
                    time.sleep(0.001)
            time.sleep(rng.uniform(0, reach))
            child.kill()
        reached.append(mrfdsl.load(checkpoint).iterations)
    subprocess.run([*fit, folder / "broken.fit"], check=True, capture_output=True)
    whole, broken = (mrfdsl.load(folder / f"{run}.fit") for run in ("whole", "broken"))
    print(
        f"{learner}: killed at iterations {reached}. The parameters differ by at most "
        f"{np.abs(whole.theta - broken.theta).max():.1e}, and the objectives are {whole.objective} and "
        f"{broken.objective}. Files: {sorted(path.name for path in folder.iterdir())}"
    )


if __name__ == "__main__":
    for learner in JOBS:
        with tempfile.TemporaryDirectory() as folder:
            study(learner, Path(folder), np.random.default_rng(0))
