"""The reference models on public data, against published and independently computed answers."""

import math

import networkx as nx
import numpy as np
import pytest

import mrfdsl

NLTCS_EXACT = -6.028409


@pytest.fixture
def model(shared):
    return lambda name, **values: mrfdsl.load(shared / "models" / f"{name}.mrf", **values)


@pytest.fixture
def nltcs(shared):
    return [np.loadtxt(shared / f"data/twenty/nltcs.{part}.data", delimiter=",") for part in ("train", "test")]


def test_the_survey(model, shared):
    fit = model("survey").fit(shared / "data/tables/Substance.dat", weights="count")
    effects = dict(zip(fit.estimates()["name"], fit.estimates()["estimate"], strict=True))
    pairs = ["alcohol=yes:cigarettes=yes", "alcohol=yes:marijuana=yes", "cigarettes=yes:marijuana=yes"]
    assert (fit.deviance, fit.df) == (pytest.approx(0.37399, abs=5e-6), 1)
    assert [effects[name] for name in pairs] == pytest.approx([2.05453, 2.98601, 2.84789], abs=5e-6)


@pytest.mark.parametrize(
    ("name", "learner", "objective", "test", "coupling"),
    [
        ("ising", "auto", 97498.0998, NLTCS_EXACT, 0.916784),
        ("ising", "pseudolikelihood", 80067.4972, -6.033865, 0.921443),
        ("triples", "auto", 96818.4846, -5.997078, 1.061667),
    ],
)
def test_nltcs(model, nltcs, name, learner, objective, test, coupling):
    fit = model(name).fit(nltcs[0], learner)
    assert fit.converged
    assert fit.objective == pytest.approx(objective, abs=1e-4)
    assert (fit.log_prob(nltcs[1]).mean(), fit.params["J"][0, 1]) == pytest.approx((test, coupling), abs=1e-6)


@pytest.mark.parametrize(("learner", "within"), [("pcd", 0.005), ("cd", 0.01), ("mcmc", 0.02)])
def test_nltcs_by_sampling(model, nltcs, learner, within):
    """Seeds differ by about 0.0005, so a false failure is rarer than one in 10,000."""
    assert model("ising").fit(nltcs[0], learner, seed=0).log_prob(nltcs[1]).mean() > NLTCS_EXACT - within


@pytest.mark.parametrize(
    ("learner", "complete"), [("moment-matching", NLTCS_EXACT), ("pseudolikelihood", -6.033865), ("pcd", NLTCS_EXACT)]
)
def test_nltcs_with_a_fifth_of_its_cells_missing(model, nltcs, learner, complete):
    train = np.where(np.random.default_rng(0).random(nltcs[0].shape) < 0.2, np.nan, nltcs[0])
    assert model("ising").fit(train, learner, seed=0).log_prob(nltcs[1]).mean() == pytest.approx(complete, abs=0.01)


def test_fixed_models(model):
    petersen = nx.petersen_graph()
    assert math.exp(model("four_cycle").log_z()) == pytest.approx(7_201_840)
    assert model("smokers").log_z() == pytest.approx(23.312180, abs=1e-6)
    assert math.exp(model("colouring", Node=petersen, Edge=petersen).log_z()) == pytest.approx(120)


def test_the_lattice_against_onsager_and_back(model):
    """The bounds are 5 and 3.5 standard errors: a false failure about once in 1,000."""
    spins = model("lattice").sample(1000, seed=0)["s"]
    assert np.mean([(spins * np.roll(spins, 1, axis)).mean() for axis in (1, 2)]) == pytest.approx(0.3522, abs=0.002)
    for learner in ("pseudolikelihood", "pcd"):
        assert model("lattice", J=0).fit({"s": spins[:100]}, learner, seed=0).params["J"] == pytest.approx(
            0.3, abs=0.005
        )


def test_dhfr(model, shared):
    fit = model("protein").fit(shared / "data/protein/DHFR.a2m", focus="DYR_ECOLI", reweight=0.8)
    assert (fit.learner, fit.converged, fit.rows) == ("pseudolikelihood", True, 3616)
    assert fit.objective == pytest.approx(169_027.7, abs=2)


@pytest.mark.parametrize("seed", range(3))
def test_latent_classes_of_the_house_votes(model, shared, seed):
    votes = shared / "data/tables/house-votes-84.data"
    fit = model("latent_class").fit(votes, drop="Class", seed=seed)
    filled = fit.predict(votes)
    agreement = np.mean((filled["Class"] == "democrat") == filled["class"])
    assert fit.log_prob(votes).sum() == pytest.approx(-3104.698, abs=0.01)
    assert max(agreement, 1 - agreement) == pytest.approx(0.869, abs=0.003)


def test_chunking(model, shared):
    folder = shared / "data/conll2000"
    fit = model("chunker").fit(folder / "train.txt.gz", format="conll", names="word,pos,chunk")
    found = fit.evaluate(folder / "test.txt", "chunk")
    assert (fit.features, fit.converged) == (452_738, True)
    assert fit.objective <= 13263.1
    assert found["accuracy"] >= 0.9595
    assert found["span_f1"] == pytest.approx(0.936, abs=0.002)


def test_handwritten_words(model, shared):
    fit = model("chain_crf").fit(shared / "data/ocr/train_struct.txt.gz", format="svmlight")
    assert 12136.5 < fit.objective <= 12137.1  # where CRFsuite stops
    assert fit.evaluate(shared / "data/ocr/test_struct.txt.gz", "label")["accuracy"] >= 0.836


def test_the_map_of_a_plant(model, shared):
    found = model("autologistic").fit(shared / "data/spatial/hydrocotyle.csv", seed=0).params
    assert [float(f"{float(value):.3g}") for value in found.values()] == [-0.192, -0.0573, 0.0498, 0.361]


def test_denoising_digits(model, shared):
    rng, images = np.random.default_rng(0), []
    for digit in np.load(shared / "data/mnist/test.npz")["v"][:600].reshape(-1, 28, 28):
        rows, columns = np.nonzero(digit)
        clean = 2 * digit[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1].astype(int) - 1
        images.append({"clean": clean, "noisy": clean + rng.normal(size=clean.shape)})
    guesses = model("denoise").fit(images[:300], seed=0).predict([{"noisy": image["noisy"]} for image in images[300:]])
    clean, noisy = (np.concatenate([image[name].ravel() for image in images[300:]]) for name in ("clean", "noisy"))
    by_threshold = min((np.sign(noisy - threshold) != clean).sum() for threshold in np.linspace(-1, 1, 201))
    assert (np.concatenate([guess["clean"].ravel() for guess in guesses]) != clean).sum() < 0.65 * by_threshold


UAI = [
    "Alchemy_11",
    "CSP_12",
    "DBN_11",
    "Grids_12",
    "ObjectDetection_11",
    "Pedigree_11",
    "Promedus_13",
    "Promedus_30",
    "Segmentation_12",
]


@pytest.mark.parametrize("name", UAI)
def test_competition_instances(shared, name):
    folder = shared / "data/uai"
    answers = {row[0]: row[3:] for row in map(str.split, (folder / "answers.tsv").read_text().splitlines())}
    model = mrfdsl.load(folder / f"{name}.uai")
    found = model.query(model.read_evidence(folder / f"{name}.uai.evid"), map=True)
    published = [float(word) for word in (folder / f"{name}.uai.MAR").read_text().split()[2:]]
    assert np.array([found["log_z"], found["map_score"]]) / math.log(10) == pytest.approx(
        list(map(float, answers[name])), abs=1e-5
    )
    assert [x for own in found["marginals"].values() for x in (len(own), *own.values())] == pytest.approx(
        published, abs=1e-5
    )
