"""Coverage-guided fuzzing of a parser: `python tests/fuzzing/fuzz.py NAME SECONDS`. Needs Atheris.

Any exception but `mrfdsl.Error`, a hang or an excess of memory stops it, and leaves the input in the current folder.
"""

import io
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris

# Numba cannot compile instrumented code, so these come first.
import mrfdsl.kernels.agreement
import mrfdsl.kernels.entries
import mrfdsl.kernels.packing
import mrfdsl.kernels.tables

with atheris.instrument_imports(include=["mrfdsl"]):
    import mrfdsl.api
    import mrfdsl.data.uai

from mrfdsl.resources import limits

ROOT = Path(__file__).parents[2]
FITS = sorted((ROOT / "tests/fixtures/v1").glob("*.fit"))
TAGGER = (
    "set T = rows\nset A = columns\nvar label[T]: levels\ninput value[T, A]: real\n"
    "clique (value[t, k], label[t]) for t in T, k in A with shared(t)"
)
FAMILY = 'set Site = columns\nvar r[Site]: letters("-ACGU")\nclique (r[i]) for i in Site'


def fit_file(path, content):
    """The checksums would stop nearly every change, so after its first byte an input is the document of an archive."""
    if content[:1] == b"P":
        path.write_bytes(content)
    else:
        with (
            zipfile.ZipFile(FITS[sum(content[:1]) % len(FITS)]) as source,
            zipfile.ZipFile(archive := io.BytesIO(), "w") as target,
        ):
            for name in source.namelist():
                target.writestr(name, content[1:] if name == "fit.json" else source.read(name))
        path.write_bytes(archive.getvalue())
    mrfdsl.load(path).summary()


def reading(model, **options):
    model = mrfdsl.parse(model)
    return lambda path, _: model.compile(path, **options)


# name: the file's name, what reads it, and the first inputs
TARGETS = {
    "models": (
        "m.mrf",
        lambda path, _: mrfdsl.load(path).compile(),
        [p.read_bytes() for p in (ROOT / "examples").glob("*.mrf")],
    ),
    "uai": (
        "m.uai",
        lambda path, _: mrfdsl.load(path).compile(),
        [b"MARKOV 2 2 3 1 2 1 0 6 1 2 3 4 5 6", b"BAYES\n1\n2\n# c\n2\n1 0\n0\n2 .5 5e-1\n1 2"],
    ),
    "crfsuite": ("d.txt", reading(TAGGER, format="crfsuite"), [b"A\tp\tt\\:x:2.5\r\nB\tq\n\n@weight:2\nB\tq:-1\n"]),
    "alignments": ("d.a2m", reading(FAMILY, focus="a", reweight=0.8), [b">a/3-6\nACgU\n>b x\nA-.U\n>c\nAX\ncU\n"]),
    "fits": (
        "f.fit",
        fit_file,
        [FITS[0].read_bytes(), *(bytes([k]) + zipfile.ZipFile(p).read("fit.json") for k, p in enumerate(FITS))],
    ),
}

if __name__ == "__main__":
    name, read, seeds = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)

        def one(content):
            Path(folder, name).write_bytes(content)
            with suppress(mrfdsl.Error), limits(1, "200MB"):
                read(Path(folder, name), content)

        atheris.Setup(
            [sys.argv[0], corpus, f"-max_total_time={sys.argv[2]}", "-timeout=60", "-rss_limit_mb=2000", *sys.argv[3:]],
            one,
        )
        atheris.Fuzz()
