"""Fits, from the data to the result, inside a warm process."""

import gzip
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import ising_path
import numpy as np
from harness import Unavailable, benchmark, by_turns, model, report, shared, timed

DHFR = {"focus": "DYR_ECOLI", "reweight": 0.8}
PLMC_OBJECTIVE = 169_436  # of its weights after 100 iterations, in float64
CONLL = {"format": "conll", "names": "word,pos,chunk"}
TEMPLATES = [(0, 1, range(-2, 3)), (1, 1, range(-2, 3)), (0, 2, (-1, 0)), (1, 2, range(-2, 2)), (1, 3, (-2, -1, 0))]


def _until(objective, fit):
    """The seconds of a whole fit that is stopped at the first iteration to reach `objective`."""
    needed = next(entry["iteration"] for entry in fit(max_iter=400).history if entry["objective"] <= objective)
    return timed(lambda: fit(max_iter=needed), 4)[0], f"{needed} iterations to {objective:.2f}"


@benchmark
def protein():
    path = shared("data/protein/DHFR.a2m")
    ours, remark = _until(
        PLMC_OBJECTIVE, lambda max_iter: model("protein").fit(path, max_iter=min(max_iter, 20), **DHFR)
    )
    lines = subprocess.check_output([sys.executable, shared("spikes/potts_pl.py"), path], text=True)
    passed = next(
        float(s) for s, value in re.findall(r"([\d.]+) s  objective ([\d.]+)", lines) if float(value) <= PLMC_OBJECTIVE
    )
    report("DHFR", ours, "a hand-written Potts program", passed, remark)
    report("DHFR", ours, "plmc", _plmc(path, "-f", "DYR_ECOLI", "-c", os.devnull), remark)


def _plmc(path, *options):
    """Its seconds for 100 iterations."""
    if "PLMC" not in os.environ:
        raise Unavailable("the variable PLMC does not name a plmc program")
    command = [os.environ["PLMC"], "-le", "16", "-lh", "0.01", "-m", "100", "-t", "0.2", *options, path]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def _objective_of(weights, path):
    """plmc's own figure is too low in float32. Its file ends with the fields, the pairs' counts and the couplings."""
    fit = model("protein").fit(path, max_iter=1, reweight=0.8)
    sites = len(fit.params["field"])
    singles, pairs = sites * 21, sites * (sites - 1) // 2 * 21**2
    numbers = np.frombuffer(weights.read_bytes()[-4 * (singles + 2 * pairs) :], np.float32).astype(float)
    field, coupling = numbers[:singles].reshape(-1, 21), numbers[-pairs:].reshape(-1, 21, 21)
    found = fit.at(field=field, coupling=coupling).score(path, unnormalized=True, reweight=0.8)
    return 0.01 * (field**2).sum() + 16 * (coupling**2).sum() - found["pseudo_log_likelihood"] * found["examples"]


@benchmark
def other_protein():
    """A family that nothing was tuned on."""
    with tempfile.TemporaryDirectory() as folder:
        lines, path = shared("data/protein/1atzA.aln").read_text().split(), Path(folder, "family.fasta")
        path.write_text("".join(f">{k}\n{line}\n" for k, line in enumerate(lines)))
        theirs = _plmc(path, "-o", weights := Path(folder, "weights"))
        objective = _objective_of(weights, path)
        ours, remark = _until(objective, lambda max_iter: model("protein").fit(path, max_iter=max_iter, reweight=0.8))
    report("1atzA", ours, "plmc", theirs, remark)


@benchmark
def rbm():
    from sklearn.neural_network import BernoulliRBM

    data, machine = np.load(shared("data/mnist/train.npz"))["v"], model("rbm")
    floats = data.astype(np.float32)
    for size in (10, 100):
        options = {"k": 1, "batch_size": size, "epochs": 1, "optimizer": "sgd", "learning_rate": 0.05, "seed": 0}
        peer = BernoulliRBM(500, batch_size=size, n_iter=1, learning_rate=0.05)
        ours, theirs = by_turns(partial(machine.fit, data, "pcd", **options), partial(peer.fit, floats), repeats=4)
        report(f"One PCD-1 epoch, batches of {size}", ours, "scikit-learn", theirs)


@benchmark
def rbm_likelihood():
    """The peer's best held-out likelihood after ten epochs at two rates, and the shortest default fit to reach it."""
    from sklearn.neural_network import BernoulliRBM

    data, machine = np.load(shared("data/mnist/train.npz"))["v"], model("rbm")
    train, held = data[:55_000], data[55_000:]
    rough, peers = machine.fit(train, max_iter=3), []

    def score(fit):
        return fit.score(held, steps=2000)["log_likelihood"]

    for rate in (0.01, 0.05):
        peer = BernoulliRBM(500, batch_size=100, n_iter=10, learning_rate=rate, random_state=0)
        seconds, _ = timed(lambda: peer.fit(train.astype(np.float32)))  # noqa: B023
        peers.append(
            (score(rough.at(W=peer.components_.T, a=peer.intercept_visible_, b=peer.intercept_hidden_)), seconds)
        )
    best, theirs = max(peers)
    for updates in (100, 150, 225, 350, 500, 750, 1100, 1700, 2500, 4000):
        ours, fit = timed(lambda: machine.fit(train, max_iter=updates, seed=0))  # noqa: B023
        if (found := score(fit)) >= best:
            break
    report("An RBM's likelihood", ours, "scikit-learn", theirs, f"{found:.1f} in {updates} updates, against {best:.1f}")


def _conll_sentences(path):
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
    return ([line.split() for line in block.splitlines()] for block in text.strip().split("\n\n"))


def _chunking_sentences(path):
    for rows in _conll_sentences(path):
        yield (
            [
                [
                    f"{column}/{width}/{d}=" + "|".join(row[column] for row in rows[t + d : t + d + width])
                    for column, width, offsets in TEMPLATES
                    for d in offsets
                    if 0 <= t + d <= len(rows) - width
                ]
                for t in range(len(rows))
            ],
            [row[2] for row in rows],
        )


def _write_crfsuite(path, sentences):
    with open(path, "w") as stream:
        for tokens, labels in sentences:
            for label, token in zip(labels, tokens, strict=True):
                print(label, *(name.replace("\\", "\\\\").replace(":", "\\:") for name in token), sep="\t", file=stream)
            print(file=stream)


def _ocr_words(path):
    words = {}
    for label, word, *pixels in map(str.split, gzip.decompress(path.read_bytes()).decode().splitlines()):
        tokens, labels = words.setdefault(word, ([], []))
        tokens.append([pixel.partition(":")[0] for pixel in pixels])
        labels.append(label)
    return words.values()


def _read_crfsuite(path):
    for block in path.read_text().strip("\n").split("\n\n"):
        rows = [line.split("\t") for line in block.split("\n")]
        yield [row[1:] for row in rows], [row[0] for row in rows]


def _crfsuite(source, target):
    """Its final objective, with its default options."""
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False)
    for tokens, labels in _read_crfsuite(source):
        trainer.append(tokens, labels)
    trainer.train(str(target))
    return trainer.logparser.last_iteration["loss"]


@benchmark
def chunking():
    import pycrfsuite

    train, test = shared("data/conll2000/train.txt.gz"), shared("data/conll2000/test.txt")
    with tempfile.TemporaryDirectory() as name:
        features, held_out, trained = (Path(name, file) for file in ("train", "test", "model"))
        _write_crfsuite(features, _chunking_sentences(train))
        _write_crfsuite(held_out, _chunking_sentences(test))
        theirs, objective = timed(lambda: _crfsuite(features, trained))
        ours, remark = _until(objective, lambda max_iter: model("chunker").fit(train, max_iter=max_iter, **CONLL))
        report("CoNLL-2000 training", ours, "CRFsuite", theirs, remark)
        same = model("chain_crf").fit(features, format="crfsuite")
        fit, tagger = model("chunker").fit(train, **CONLL), pycrfsuite.Tagger()
        print(f"Objectives: {fit.objective:.2f} from columns, {same.objective:.2f} from the CRFsuite file")
        tagger.open(str(trained))
        ours, theirs = by_turns(
            lambda: fit.predict(test, "chunk"),
            lambda: [tagger.tag(own) for own, _ in _read_crfsuite(held_out)],
            repeats=10,
        )
        report("CoNLL-2000 tagging", ours, "CRFsuite", theirs)


@benchmark
def handwriting():
    train = shared("data/ocr/train_struct.txt.gz")
    with tempfile.TemporaryDirectory() as name:
        _write_crfsuite(Path(name, "train"), _ocr_words(train))
        theirs, objective = timed(lambda: _crfsuite(Path(name, "train"), Path(name, "model")))
    ours, remark = _until(
        objective, lambda max_iter: model("chain_crf").fit(train, format="svmlight", max_iter=max_iter)
    )
    report("OCR training", ours, "CRFsuite", theirs, remark)


def _spelt(word):
    shape = {"capital": word[0].isupper(), "digit": any(map(str.isdigit, word)), "hyphen": "-" in word}
    parts = [f"{name}={part}" for k in (1, 2, 3) for name, part in (("start", word[:k]), ("end", word[-k:]))]
    return [*dict.fromkeys(parts), *filter(shape.get, shape)]


def _windows(name, items):
    near = ["", *items, ""]
    return [[f"{name}{d}={near[t + d]}" for d in range(3)] for t in range(len(items))]


def _word_features(words):
    return [near + _spelt(word) for near, word in zip(_windows("", words), words, strict=True)]


def _parts_of_speech(path):
    for rows in _conll_sentences(path):
        words, tags, _ = zip(*rows, strict=True)
        yield _word_features(words), tags


def _phrases(path):
    """Chunks of four kinds, which make nine labels, as named entities usually do."""
    for rows in _conll_sentences(path):
        words, tags, chunks = zip(*rows, strict=True)
        labels = [chunk if chunk[2:] in ("NP", "VP", "PP", "ADVP") else "O" for chunk in chunks]
        yield list(map(list.__add__, _word_features(words), _windows("tag", tags), strict=True)), labels


def _masc(folder):
    """Its sentences are lines of word_tag."""
    for path in sorted(folder.glob("*/*.txt")):
        for line in path.read_text(errors="replace").splitlines():
            if pairs := [token.rsplit("_", 1) for token in line.split() if re.fullmatch(".+_[^_]+", token)]:
                words, tags = zip(*pairs, strict=True)
                yield _word_features(words), tags


def _race_on_one_file(work, sentences):
    with tempfile.TemporaryDirectory() as name:
        _write_crfsuite(train := Path(name, "train"), sentences)
        theirs, objective = timed(lambda: _crfsuite(train, Path(name, "model")))
        ours, remark = _until(
            objective, lambda max_iter: model("chain_crf").fit(train, format="crfsuite", max_iter=max_iter)
        )
    report(work, ours, "CRFsuite", theirs, remark)


@benchmark
def parts_of_speech():
    _race_on_one_file("Part-of-speech training", _parts_of_speech(shared("data/conll2000/train.txt.gz")))


@benchmark
def few_labels():
    _race_on_one_file("Training with nine labels", _phrases(shared("data/conll2000/train.txt.gz")))


@benchmark
def other_corpus():
    """Data that nothing was tuned on."""
    if "MASC" not in os.environ or not any(Path(os.environ["MASC"]).glob("*/*.txt")):
        raise Unavailable("the variable MASC does not name the folder masc_tagged of NLTK's corpora")
    _race_on_one_file("Part-of-speech training on MASC", _masc(Path(os.environ["MASC"])))


@benchmark
def sparse_path():
    """Nothing was tuned on the second."""
    for name, whole_path in (("plants.train.data.gz", True), ("jester.train.data.gz", False)):
        data = shared(f"data/twenty/{name}")
        ours, x, fit = ising_path.ours(data)
        remark = f"EBIC {ising_path.ebic(x, fit):.1f}"
        if whole_path:
            remark += f"; best of 100 values {ising_path.full_path(x, fit.path['strength'][0]).min():.1f}"
        report(f"l1(auto) on {name}", ours, "glmnet by node", ising_path.peer(data), remark)
