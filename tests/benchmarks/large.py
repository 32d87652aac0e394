"""Data larger than memory, and a cluster."""

import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
from harness import benchmark, command, model, report, shared, timed


def _correlated(rows, columns, seed):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 256, (columns, rows), np.uint8) < rng.integers(64, 192, rows, np.uint8)


@benchmark
def streaming():
    import pyarrow
    import pyarrow.parquet

    with tempfile.TemporaryDirectory() as folder:
        for part in range(50):
            table = pyarrow.table(
                {f"q{k}": column.view(np.int8) for k, column in enumerate(_correlated(10**6, 40, part))}
            )
            pyarrow.parquet.write_table(table, Path(folder, f"{part}.parquet"))
        for learner in ("pcd", "pseudolikelihood"):
            seconds, memory = command("fit", shared("models/ising.mrf"), folder, "--learner", learner, "-o", os.devnull)
            print(f"50 million rows of 40 columns by {learner}: {seconds:.0f} s, {memory:.0f} MB", flush=True)


@benchmark
def workers():
    """The seconds of one iteration, as the difference between a longer fit and a shorter one."""
    from distributed import Client, LocalCluster

    warnings.filterwarnings("ignore", "Sending large graph")
    data, seconds = _correlated(150_000, 300, 0).T, {}
    for count in (1, 2):
        with (
            LocalCluster(
                n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
            ) as local,
            Client(local) as client,
        ):
            history = model("ising").fit(data, "pseudolikelihood", max_iter=6, errors=False, cluster=client).history
            seconds[count] = np.median(np.diff([entry["seconds"] for entry in history]))
            if count == 2:
                vector = np.zeros(5_500_000, np.float32)
                trips = [
                    timed(lambda own=own: client.submit(np.copy, own, pure=False).result(), 5)[0]
                    for own in (vector[:1], vector)
                ]
                print(f"A task's round trip: {trips[0]:.3f} s, and {trips[1]:.3f} s with 22 MB each way")
    report("One iteration on two workers", seconds[2], "one worker", seconds[1])
