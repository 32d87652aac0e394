"""From text to the checked tree."""

import pickle
import textwrap

import pytest

from mrfdsl.language import Source, read
from mrfdsl.language.parser import grammar
from mrfdsl.language.syntax import (
    Array,
    Constant,
    Listed,
    Lookup,
    Loop,
    Member,
    Operation,
    Options,
    ParamDecl,
    Penalty,
    Range,
    Ref,
    SetRef,
    Size,
    Special,
    Subsets,
    Sum,
    Within,
)

PRELUDE = """
const N = 4
set S = 3
const t[2, 2] = [[1, 2], [3, 4]]
var a, b, x[S]: bit
input u[S]: real
param w
potential agree(a, b) = w * (a == b)
potential total(v) = sum(v * k for k in S)
"""
S = SetRef("S")


def node(value):
    if isinstance(value, str):
        return Ref(value)
    return Constant(value) if isinstance(value, int | float) else value


def op(operator, *operands):
    return Operation(operator, tuple(map(node, operands)))


def ref(name, *indices):
    return Ref(name, tuple(map(node, indices)))


def array(*rows):
    return Array(tuple(array(*row) if isinstance(row, list) else node(row) for row in rows))


def listed(*labels):
    return Listed(tuple((label,) for label in labels))


def over_s(term, index):
    return Sum(term, (Loop((index,), S),))


def model(text):
    return read(Source(PRELUDE + text))


def test_the_grammar_has_no_conflicts():
    grammar(strict=True)


def test_the_reference_models_are_read_and_can_be_pickled(shared):
    paths = sorted((shared / "models").glob("*.mrf"))
    assert len(paths) >= 19
    for path in paths:
        program = read(Source(path.read_text(encoding="utf-8"), path.name))
        assert program.cliques
        assert pickle.loads(pickle.dumps(program)) == program


AB = (Ref("a"), Ref("b"))
POTENTIALS = {
    "a + b * 2": op("+", "a", op("*", "b", 2)),
    "a - b - 1": op("-", op("-", "a", "b"), 1),
    "a / 2 * b % 3 // 4": op("//", op("%", op("*", op("/", "a", 2), "b"), 3), 4),
    "-a^2": op("neg", op("^", "a", 2)),
    "-2^2": op("neg", op("^", 2, 2)),
    "2^-a^b": op("^", 2, op("neg", op("^", "a", "b"))),
    "-3 + +.5e1 + 1.": op("+", op("+", -3, 5), 1),
    "not a or b and a == b": op("or", op("not", "a"), op("and", "b", op("==", "a", "b"))),
    "0 < a <= b": op("and", op("<", 0, "a"), op("<=", "a", "b")),
    "w if a else 1 if b else 2": op("if", "a", "w", op("if", "b", 1, 2)),
    "min(a, b, 1)": op("min", op("min", "a", "b"), 1),
    "a not in {0}": op("not", Member(Ref("a"), listed(0))),
    "a + b in 1..N": Member(op("+", "a", "b"), Range(Constant(1), Ref("N"))),
    "w / size(pairs(S))": op("/", "w", Size(Subsets(S, 2))),
    "agree": op("*", "w", op("==", "a", "b")),
    "agree(b, 1 - a)": op("*", "w", op("==", "b", op("-", 1, "a"))),
    "log([[3, 5], [1, 2]])": Lookup(op("log", array([3, 5], [1, 2])), AB),
    "w * (t + N)": op("*", "w", Lookup(op("+", "t", "N"), AB)),
    "t[b, a]": ref("t", "b", "a"),
    "total(total(a))": over_s(op("*", over_s(op("*", "a", "k'2"), "k'2"), "k"), "k"),
    "sum(total(k) for k in S)": over_s(over_s(op("*", "k", "k'2"), "k'2"), "k"),
    "sum(a for k in S if k > 0)": Sum(Ref("a"), (Loop(("k",), S),), op(">", "k", 0)),
}


@pytest.mark.parametrize("text", POTENTIALS)
def test_potentials(text):
    assert model(f"clique (a, b): {text}").cliques[0].potential == POTENTIALS[text]


SETS = {
    '{low, "very high", in, set, `a/b`}': listed("low", "very high", "in", "set", "a/b"),
    "{-1, +1.0, 0.5,}": listed(-1, 1, 0.5),
    "{(a, b), (b, 1)}": Listed((("a", "b"), ("b", 1))),
    "spin": listed(-1, 1),
    'letters("-A#")': listed("-", "A", "#"),
    "-2..2": Range(Constant(-2), Constant(2)),
    "5": Range(Constant(0), Constant(4)),
    "N": Range(Constant(0), op("-", "N", 1)),
    "S": S,
    "subsets(1..5, 3)": Subsets(Range(Constant(1), Constant(5)), 3),
    "within(1.5, u)": Within(Constant(1.5), (Ref("u"),)),
    "levels": Special("levels"),
}


@pytest.mark.parametrize("text", SETS)
def test_sets(text):
    assert model(f"set T = {text}").declarations["T"].value == SETS[text]


@pytest.mark.parametrize(
    ("text", "arity"),
    [
        ("set E", 1),
        ("set E = pairs(S)", 2),
        ("set E\nclique (x[i]) for i, j, k in E", 3),
        ("set E = {}\nclique (x[i]) for (i, j) in E", 2),
        ("set E\nset F = E\nclique (x[i]) for i, j in F", 2),
        ("set E\nparam J[E, S]\nclique (a): J[0, 1, 2]", 2),
        ("set E\nset V\nparam J[E, V]\nclique (a): J[0, 1, 2]\nclique (a) for i, j in E", 2),
    ],
)
def test_a_set_takes_its_arity_from_its_use(text, arity):
    assert model(text).declarations["E"].arity == arity


@pytest.mark.parametrize(
    ("text", "scope"),
    [
        ("a or b or a", AB),
        ("x[i] <= x[i + 1] + u[i] for i in S", (ref("x", "i"), ref("x", op("+", "i", 1)), ref("u", "i"))),
        ("sum(x[k] * u[k] * a for k in S) == 1", (Ref("x"), Ref("a"))),
        ("u[a] > 0 if N > 2", (Ref("a"),)),
    ],
)
def test_the_scope_of_a_require(text, scope):
    assert model(f"require {text}").cliques[0].scope == scope


def test_a_require_is_the_log_of_its_test():
    (clique,) = model("require a").cliques
    assert clique.required
    assert clique.potential == op("log", op("!=", "a", 0))


def test_cliques_are_named_by_position():
    cliques = model("clique (a)\nrequire a\nclique pair (a, b)\nclique (x)").cliques
    assert [clique.name for clique in cliques] == ["clique1", "require1", "pair", "clique3"]


def test_loops_and_options():
    (clique,) = model("clique (x[j]) for i in S for j in 0..i if i > 0 with shared, l1(auto), seen").cliques
    assert clique.loops == (Loop(("i",), S), Loop(("j",), Range(Constant(0), Ref("i"))))
    assert clique.condition == op(">", "i", 0)
    assert clique.options == Options((Penalty("l1", None),), seen=True, shared=("i", "j"))


def test_each_param_has_its_own_start_and_all_have_the_options():
    declarations = model("param p, q[S] = [1, 2, 3] with l2(N)").declarations
    options = Options((Penalty("l2", Ref("N")),))
    assert declarations["p"] == ParamDecl("p", (), None, options)
    assert declarations["q"] == ParamDecl("q", (S,), array(1, 2, 3), options)
    assert list(declarations) == ["N", "S", "t", "a", "b", "x", "u", "w", "p", "q"]


@pytest.mark.parametrize("text", ["clique (a) for k in S: total(k)", "param k\nclique (a): total(k)"])
def test_a_sum_captures_no_name_of_its_caller(text):
    assert model(text).cliques[0].potential == over_s(op("*", "k", "k'2"), "k'2")


def test_an_argument_captures_no_name_of_an_inner_potential():
    (clique,) = model("potential outer(w) = agree(w, 1)\nclique (a): outer").cliques
    assert clique.potential == op("*", "w", op("==", "a", 1))


@pytest.mark.parametrize(
    "name", ["hidden", "input", "size", "sum", "spin", "rows", "class", "format", "θ", "हिंदी", "`p44/42`", "`in`"]
)
def test_few_names_are_reserved(name):
    program = read(Source(f"var {name}[2]: spin\nclique ({name}[0]):\n  {name}[0]"))
    assert program.cliques[0].potential == ref(name.strip("`"), 0)


def test_a_const_hides_a_built_in_set():
    program = read(Source("const rows = 2\nvar s[rows]: spin"))
    assert program.declarations["s"].axes == (Range(Constant(0), op("-", "rows", 1)),)


PLAIN = """var a, b: {no,
yes}
param w  # a weight (or "two

clique (a, b):
    # the same
    w * (a == b)
clique (a)
"""


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", " \t\n"),
        PLAIN.replace("    ", "\t"),
        PLAIN.replace(" ", "\xa0"),
        PLAIN.rstrip(),
        textwrap.indent(PLAIN, "        "),
        textwrap.indent(PLAIN, "    ").lstrip(),
    ],
)
def test_a_model_reads_the_same_however_it_was_saved(text):
    saved, plain = read(Source(text)), read(Source(PLAIN))
    assert (saved.declarations, saved.cliques) == (plain.declarations, plain.cliques)
