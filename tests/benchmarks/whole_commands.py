"""Whole processes, start-up included."""

import gzip
import os
import sys
import tempfile
from pathlib import Path

from harness import HERE, benchmark, command, process, python_for, report, shared


@benchmark
def start_up():
    with tempfile.TemporaryDirectory() as folder:
        arguments = (
            shared("models/survey.mrf"),
            shared("data/tables/Substance.dat"),
            "--weights",
            "count",
            "-o",
            Path(folder, "f"),
        )
        importing = python_for("pgmpy"), "-c", "import pgmpy.models"
        turns = [(command("fit", *arguments)[0], process(*importing)[0]) for _ in range(10)]
    ours, theirs = map(min, zip(*turns, strict=True))
    report("mrfdsl fit survey.mrf", ours, "import pgmpy.models", theirs)


@benchmark
def compiling():
    for side in (316, 1000, 1414):
        seconds, memory = command("compile", shared("models/lattice.mrf"), "--set", f"N={side}")
        print(f"compile of a lattice with N = {side}: {seconds:.2f} s, {memory:.0f} MB", flush=True)


@benchmark
def gaussian_grid():
    for side in (95, 300):
        seconds, memory = process(sys.executable, HERE / "gaussian_grid.py", side)
        print(f"A Gaussian field of {side} x {side}: {seconds:.1f} s, {memory:.0f} MB", flush=True)


@benchmark
def scaling():
    """Ten iterations on ten times the rows. Copies of sequences are altered a little, so that they do not merge."""
    jobs = [
        ("ising", "twenty/nltcs.train.data", ["--learner", "pseudolikelihood"]),
        ("protein", "protein/DHFR.a2m", ["--focus", "DYR_ECOLI", "--reweight", "0.8"]),
        ("chunker", "conll2000/train.txt.gz", ["--format", "conll", "--names", "word,pos,chunk"]),
    ]
    for name, file, options in jobs:
        source = shared(f"data/{file}")
        text = (gzip.decompress if source.suffix == ".gz" else bytes)(source.read_bytes()).decode()
        header, _, rest = text.partition("\n>")
        copies = [
            f"\n>{rest.replace('L', letter, 1000 * k).replace('V', letter)}" for k, letter in enumerate("VIMFYATSCW")
        ]
        with tempfile.TemporaryDirectory() as folder:
            larger = Path(folder, source.name.removesuffix(".gz"))
            larger.write_text(header + "".join(copies) if name == "protein" else text * 10)
            one, ten = (
                command("fit", shared(f"models/{name}.mrf"), data, *options, "--opt", "max_iter=10", "-o", os.devnull)
                for data in (source, larger)
            )
        print(
            f"{name}: {one[0]:.1f} s and {one[1]:.0f} MB; "
            f"at ten times the rows {ten[0] / one[0]:.1f}x and {ten[1] / one[1]:.1f}x",
            flush=True,
        )
