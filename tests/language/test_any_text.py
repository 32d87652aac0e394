"""Whatever the text, reading gives a program or a ModelError."""

import re
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from mrfdsl.errors import ModelError
from mrfdsl.language import Source, read

MODEL = """
const N = 3
set S = {p, q, "r"}
set E
const t[2, 2] = [[1, 2], [3, 4]]
var a, x[S]: bit
hidden h[1..N]: letters("AB")
input u[S]: real
param w = 1, J[pairs(S)] with l2(auto)
potential f(c, d) = w * sum(c * d for k in N if k > 0)
clique (x[i], x[j]) for i, j in within(1, u): J[i, j] * x[i] + f + log(t)
clique named (a, h[k]) for k in 1..N with shared(k), seen
require x[i] != x[j] or a in {1} for i, j in E if size(S) > 2
"""
WORDS = re.findall(r'"\w+"|\w+|[=!]=|\.\.|\s|\S', MODEL)

atoms = st.sampled_from(
    [*"NSEtaxhuwJfi02", "-1.5", '"A"', "{}", "{(1, 2)}", "bit", "real", "rows", "levels", "x[i]", "u[i]"]
)
FORMS = (
    *(f"(%s {operator} %s)" for operator in ("+", "*", "/", "^", "==", "<", "and", "in", "..")),
    *(f"{function}(%s, %s)" for function in ("f", "min", "within", "subsets")),
    *(f"{function}(%s)%.0s" for function in ("log", "size", "pairs", "letters")),
    *("[%s, %s]", "t[%s, %s]", "J[%s, %s]", "sum(%s for k in %s)", "(%s if a else %s)"),
)
terms = st.recursive(
    atoms, lambda inner: st.builds(lambda form, *two: form % two, st.sampled_from(FORMS), inner, inner), max_leaves=6
)
STATEMENTS = (
    "set T = %s",
    "const c[2] = %s",
    "var y: %s",
    "param v[%s]",
    "param v with l1(%s)",
    "potential g(i) = %s\nclique (a): g",
    "clique (a, x[i]) for i in S: %s",
    "clique (x[%s]) for i in S",
    "clique (a) for m in %s",
    "clique (a) for i in S if %s",
    "require %s for i in S",
)


def attempt(text):
    with suppress(ModelError):
        read(Source(text))


def test_the_model_to_damage_is_sound():
    read(Source(MODEL))


@given(st.text() | st.lists(st.sampled_from(WORDS)).map(" ".join))
def test_arbitrary_text(text):
    attempt(text)


@settings(max_examples=80)
@given(st.dictionaries(st.integers(0, len(WORDS) - 1), st.sampled_from(["", *WORDS]), max_size=4))
def test_a_damaged_model(changes):
    attempt("".join(changes.get(position, word) for position, word in enumerate(WORDS)))


@settings(max_examples=100)
@given(st.sampled_from(STATEMENTS), terms)
def test_any_term_in_any_place(statement, term):
    attempt(MODEL + statement % term)
