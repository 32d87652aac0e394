"""Fitted tables, moments and comparisons against closed forms."""

import numpy as np
import pytest
from scipy import stats

import mrfdsl

COUNTS = np.array([[40, 10], [20, 30]])
TABLE = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
INDEPENDENT = "var a, b: bit\nparam g, h\nclique (a): g * a\nclique (b): h * b"
SATURATED = "var a, b: bit\nclique (a, b)"


def fitted(source, counts=COUNTS, learner="auto"):
    return mrfdsl.parse(source).fit(TABLE, learner, weights=counts.ravel())


def reopened(fit, folder):
    fit.save(folder / "saved.fit")
    return mrfdsl.load(folder / "saved.fit")


def test_a_saved_fit_gives_the_expected_counts_of_independence(tmp_path):
    table = reopened(fitted(INDEPENDENT), tmp_path).fitted()
    test = stats.chi2_contingency(COUNTS, correction=False)
    assert list(table) == ["a", "b", "observed", "expected", "residual"]
    assert [table[name].tolist() for name in ("a", "b", "observed")] == [*TABLE.values(), [40, 10, 20, 30]]
    assert table["expected"] == pytest.approx(test.expected_freq.ravel(), rel=1e-6)
    assert np.square(table["residual"]).sum() == pytest.approx(test.statistic, rel=1e-6)


def test_other_data_gives_its_own_table_with_its_empty_cells():
    table = fitted(INDEPENDENT).fitted({"a": [1, 1], "b": [0, 0]})
    assert table["observed"].tolist() == [0, 0, 2, 0]
    assert table["expected"] == pytest.approx([0.6, 0.4, 0.6, 0.4], rel=1e-6)


def test_tables_that_do_not_exist_are_refused():
    wide = mrfdsl.parse("var x[30]: bit\nparam h\nclique (x[i]) for i in 30: h * x[i]")
    with pytest.raises(mrfdsl.LimitError, match="131,072 cells"):
        wide.fit({"x": np.eye(30, dtype=int)}).fitted()
    with pytest.raises(mrfdsl.DataError, match="complete rows"):
        mrfdsl.parse(INDEPENDENT).fit({"a": [0, 1, None], "b": [0, 1, 1]}).fitted()


def test_a_penalty_leaves_the_moments_apart(tmp_path):
    fit = fitted("var a, b: bit\nparam g, h with l2(20)\nclique (a): g * a\nclique (b): h * b")
    found = reopened(fit, tmp_path).moments()
    assert found["name"].tolist() == ["g", "h"]
    assert found["data"] == pytest.approx([0.5, 0.4])
    assert found["model"] == pytest.approx(1 / (1 + np.exp(-fit.theta)))
    assert found["model"][1] > 0.44 and found.exact


def test_with_a_hidden_variable_the_table_and_moments_are_of_what_is_seen():
    fit = fitted("var a, b: bit\nhidden c: bit\nclique (a, c) with l2(0.001)\nclique (b, c) with l2(0.001)")
    assert fit.fitted()["expected"] == pytest.approx(COUNTS.ravel(), abs=0.1)
    found = fit.moments()
    assert dict(zip(found["name"], found["data"], strict=True)) == {"a=1": 0.5, "b=1": 0.4, "a=1:b=1": 0.3}
    assert found["model"] == pytest.approx(found["data"], abs=0.025)  # five standard errors of 10,000 draws


def test_a_saved_conditional_fit_asks_for_its_inputs(tmp_path):
    data = {"y": [0, 1, 0, 1, 1], "x": [0.0, 1, 2, 3, 4]}
    fit = mrfdsl.parse("var y: bit\ninput x: real\nparam w with l2(1)\nclique (y): w * x * y").fit(data)
    saved, x = reopened(fit, tmp_path), np.arange(5)
    with pytest.raises(mrfdsl.DataError, match="Pass the data"):
        saved.moments()
    for found in (fit.moments(), saved.moments(data)):
        assert found["data"] == pytest.approx([8 / 5])
        assert found["model"] == pytest.approx([np.mean(x / (1 + np.exp(-fit.theta * x)))])


def test_the_likelihood_ratio_is_the_g_test_in_either_order():
    test = stats.chi2_contingency(COUNTS, correction=False, lambda_="log-likelihood")
    fits = [fitted(INDEPENDENT), fitted(SATURATED)]
    for found in (mrfdsl.compare(*fits), mrfdsl.compare(*fits[::-1])):
        assert (found["lr"][1], found["lr_p"][1]) == pytest.approx((test.statistic, test.pvalue), rel=1e-5)
        assert found["lr_df"].tolist() == [None, 1]
    found = mrfdsl.compare(*fits)
    assert found["p"][0] == pytest.approx(test.pvalue, rel=1e-5) and np.isnan(found["p"][1])
    assert found["aic"][0] - found["aic"][1] == pytest.approx(test.statistic - 2)


def test_the_same_data_compares_however_it_is_declared_or_laid_out(tmp_path):
    rows = [f"{b},{a}" for (a, b), count in np.ndenumerate(COUNTS) for _ in range(count)]
    (tmp_path / "rows.csv").write_text("\n".join(["b,a", *rows[::-1]]))
    other = mrfdsl.parse("set C = columns\nvar x[C]: {1, 0}\nclique (x[i], x[j]) for i, j in pairs(C)")
    assert mrfdsl.compare(fitted(INDEPENDENT), other.fit(tmp_path / "rows.csv"))["df"].tolist() == [1, 0]


@pytest.mark.parametrize("counts", [COUNTS.T, COUNTS[::-1], 2 * COUNTS, COUNTS + np.array([[1, -1], [-1, 1]])])
def test_different_data_is_refused(counts):
    with pytest.raises(mrfdsl.DataError, match="different data"):
        mrfdsl.compare(fitted(INDEPENDENT), fitted(SATURATED, counts))


def test_only_fits_with_a_likelihood_compare():
    fit = fitted(INDEPENDENT)
    with pytest.raises(mrfdsl.OptionError, match="pseudolikelihood, and has no exact likelihood"):
        mrfdsl.compare(fit, fitted(SATURATED, learner="pseudolikelihood"))
    with pytest.raises(mrfdsl.OptionError, match="not a fit"):
        mrfdsl.compare(fit, mrfdsl.parse(SATURATED))


def test_reinis_has_its_published_deviance(shared):
    def fit(source, **options):
        return mrfdsl.parse(source).fit(shared / "data/tables/Reinis.csv", weights="Freq", **options)

    four, columns = "var smoke, mental, phys, systol: {y, n}\n", "set C = columns\nvar x[C]: levels\n"
    published = fit(four + "clique (smoke, systol)\nclique (smoke, mental, phys)")
    independent = fit(columns + "clique (x[i]) for i in C", columns="smoke:systol")
    found = mrfdsl.compare(independent, published)
    assert (found["deviance"][1], found["df"][1]) == (pytest.approx(3.80, abs=0.005), 6)
    assert found["lr"][1] == pytest.approx(found["deviance"][0] - found["deviance"][1])
    pairs = fit(columns + "clique (x[i], x[j]) for i, j in pairs(C)", drop="rownames")
    assert pairs.deviance == pytest.approx(47.351, abs=0.001)
    with pytest.raises(mrfdsl.DataError, match="different data"):
        mrfdsl.compare(published, pairs)
