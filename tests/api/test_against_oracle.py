"""Whole generated models, checked against enumeration and against other spellings of themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import marginal, models

import mrfdsl


def built(model, **spelling):
    return mrfdsl.parse(model.text(**spelling)).at(**model.params)


@given(models())
def test_log_z_marginals_joints_and_the_mode(model):
    weights, found = model.weights(), built(model).query(joint=["v1", "v0"], map=True)
    assert found["exact"]
    assert found["log_z"] == pytest.approx(np.log(weights.sum()), abs=1e-10)
    for v, (name, labels) in enumerate(zip(model.names, model.labels, strict=True)):
        assert found["marginals"][name] == pytest.approx(dict(zip(labels, marginal(weights, v), strict=True)))
    assert list(found["joint"].values()) == pytest.approx(marginal(weights, 1, 0).ravel().tolist())
    mode = tuple(labels.index(found["map"][name]) for name, labels in zip(model.names, model.labels, strict=True))
    assert weights[mode] == pytest.approx(weights.max())
    assert found["map_score"] == pytest.approx(np.log(weights.max()), abs=1e-10)


@given(models(), st.integers(0, 3))
def test_evidence(model, level):
    level %= len(model.labels[0])
    weights, evidence = model.weights()[level], {"v0": model.labels[0][level]}
    if weights.sum() == 0:
        with pytest.raises(mrfdsl.ImpossibleError):
            built(model).marginals(evidence)
    else:
        assert built(model).log_z(evidence) == pytest.approx(np.log(weights.sum()), abs=1e-10)
        assert list(built(model).marginals(evidence)["v1"].values()) == pytest.approx(marginal(weights, 0).tolist())


@given(models())
def test_blankets_and_graphs(model):
    family = mrfdsl.parse(model.text()).compile()
    for v, name in enumerate(model.names):
        expected = {model.names[other] for other in model.blanket(v)}
        assert set(family.blanket(name)) == set(family.markov_graph[name]) == expected
        assert {other for factor in family.graph[name] for other in family.graph[factor]} - {name} == expected


@given(models())
def test_renaming_and_reordering_change_nothing(model):
    names = [f"`größe {k}`" for k in reversed(range(len(model.names)))]
    plain, other = built(model), built(model, names=names, backwards=True)
    assert other.log_z() == pytest.approx(plain.log_z(), abs=1e-10)
    assert other.marginals()[names[0].strip("`")] == pytest.approx(plain.marginals()["v0"])
    assert other.family.free_parameters == plain.family.free_parameters


@given(models(zeros=False))
def test_free_parameters_is_the_rank_of_the_centred_features(model):
    def centred_scores(params):
        scores = np.log(model.weights(params)).ravel()
        return scores - scores.mean()

    base = centred_scores(model.params)
    steps = [
        (name, step.reshape(values.shape)) for name, values in model.params.items() for step in np.eye(values.size)
    ]
    features = [centred_scores({**model.params, name: model.params[name] + step}) - base for name, step in steps]
    assert mrfdsl.parse(model.text()).compile().free_parameters == np.linalg.matrix_rank(features, tol=1e-8)


@given(models())
def test_tables_add_up_to_the_score(model):
    total = np.zeros(model.weights().shape)
    for scope, table in built(model).tables().items():
        axes = [model.names.index(name) for name in scope]
        total = total + np.expand_dims(
            table.transpose(np.argsort(axes)), [v for v in range(total.ndim) if v not in axes]
        )
    assert np.exp(total) / np.exp(total).sum() == pytest.approx(model.weights() / model.weights().sum())


@given(models(), st.booleans())
def test_log_prob_sums_out_missing_cells(model, gaps):
    levels = model.draw(12, 0)
    levels[1:][np.random.default_rng(1).random(levels[1:].shape) < 0.3 * gaps] = -1
    levels = levels[(levels >= 0).any(1)]
    assert built(model).log_prob(model.data(levels)) == pytest.approx(
        model.log_likelihood(levels, model.params), abs=1e-10
    )


@given(models())
def test_pseudo_log_likelihood(model):
    levels = model.draw(12, 0)
    expected = model.pseudo_log_likelihood(levels, model.params).mean()
    assert built(model).score(model.data(levels))["pseudo_log_likelihood"] == pytest.approx(expected, abs=1e-10)


@given(models(hidden=True))
def test_hidden_variables_are_inferred_and_filled_in(model):
    levels, weights = model.draw(6, 0), model.weights()
    posterior = np.array([weights[tuple(row[:-1])] / weights[tuple(row[:-1])].sum() for row in levels])
    distribution, data = built(model), model.data(levels)
    assert distribution.transform(data) == pytest.approx(posterior[:, 1:] if posterior.shape[1] == 2 else posterior)
    chosen = [model.labels[-1].index(label) for label in distribution.predict(data)[model.names[-1]]]
    assert posterior[range(6), chosen] == pytest.approx(posterior.max(1))


@given(models())
def test_export_to_uai_keeps_z(tmp_path_factory, model):
    path = tmp_path_factory.mktemp("uai") / "model.uai"
    built(model).export(path)
    assert mrfdsl.load(path).log_z() == pytest.approx(np.log(model.weights().sum()), abs=1e-9)
