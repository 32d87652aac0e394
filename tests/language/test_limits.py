import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfdsl.errors import ModelError
from mrfdsl.language import Source, limits, read
from mrfdsl.language.syntax import Constant


def potential(text, definitions=""):
    return read(Source(f"var a: bit\n{definitions}clique (a): {text}")).cliques[0].potential


def tower(height, body):
    steps = (f"potential f{n + 1}(u) = {body.replace('f', f'f{n}')}\n" for n in range(height))
    return "potential f0(u) = u + 1\n" + "".join(steps)


NESTED = {
    "brackets": lambda n: "(" * n + "a" + ")" * n,
    "signs": lambda n: "-" * n + "a",
    "powers": lambda n: "a^" * n + "a",
    "quotients": lambda n: "a" + "/2" * n,
    "choices": lambda n: "1 if a else " * n + "0",
    "calls": lambda n: "abs(" * n + "a" + ")" * n,
    "sums": lambda n: "sum(" * n + "a" + " for k in 2)" * n,
}


@pytest.mark.parametrize("kind", NESTED)
def test_deep_nesting_is_refused_with_the_figure(kind):
    with pytest.raises(ModelError, match="more than 100 deep"):
        potential(NESTED[kind](10_000))


@pytest.mark.parametrize("kind", NESTED)
def test_nesting_within_the_limit_is_read_and_pickled(kind):
    tree = potential(NESTED[kind](95))
    assert pickle.loads(pickle.dumps(tree)) == tree


@pytest.mark.parametrize(
    ("body", "figure"), [("f(u) + f(u)", "20,000 terms"), ("f(u + u)", "20,000 terms"), ("f(f(u))", "100 deep")]
)
def test_exponential_expansion_is_refused_once(body, figure):
    with pytest.raises(ModelError, match=figure) as caught:
        potential("f60(a)", tower(60, body))
    assert str(caught.value).count("<model>:") == 1


def test_the_expansion_of_a_whole_model_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "TOTAL_EXPANSION", 1000)
    with pytest.raises(ModelError, match="1,000 terms, the limit for a model"):
        potential(" + ".join(["f5(a)"] * 20), tower(5, "f(u) + f(u)"))


def test_a_huge_text_is_refused():
    with pytest.raises(ModelError, match="the limit is 5,000,000"):
        read(Source("#" * 5_000_001))


def test_a_table_given_as_a_model_stops_at_a_hundred_errors():
    with pytest.raises(ModelError, match="Stopped after 100 errors"):
        read(Source("0,1,1,0\n" * 100_000))


@pytest.mark.parametrize("operator", ["+", "-", "*", "and", "or", "<"])
def test_a_flat_chain_may_be_long(operator):
    potential(f" {operator} ".join(["a"] * 2000))


def value(tree):
    if isinstance(tree, Constant):
        return tree.value
    left, right = map(value, tree.operands)
    return left + right if tree.operator == "+" else left - right


@given(st.lists(st.integers(-99, 99), min_size=9, max_size=80))
def test_a_balanced_sum_keeps_its_signs(numbers):
    assert value(potential("0" + "".join(f" {number:+}" for number in numbers))) == sum(numbers)
