"""The command line, run in this process except where a process is the point."""

import csv
import io
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

import mrfdsl
from mrfdsl.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds the survey, and gives what it printed: a result, or else a message."""
    for name in ("survey.mrf", "survey.csv"):
        shutil.copy(EXAMPLES / name, tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["mrfdsl", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == status, err
        return err if status == 2 else json.loads(out, parse_constant=pytest.fail) if "--json" in line else out

    return run


@pytest.fixture
def fitted(run):
    return run("fit survey.mrf survey.csv --weights count --json")


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_compile(run):
    found = run("compile survey.mrf --json")
    assert [found[key] for key in ("variables", "cliques", "features", "free_parameters")] == [3, 3, 12, 6]
    assert found["blankets"]["alcohol"] == ["cigarettes", "marijuana"]
    assert "moment-matching" in run("compile survey.mrf")


def test_fit_and_show(run, fitted):
    assert (fitted["learner"], fitted["converged"], fitted["examples"], fitted["df"]) == (
        "moment-matching",
        True,
        2276,
        1,
    )
    assert fitted["aic"] == pytest.approx(12 - 2 * 2276 * fitted["log_likelihood"])
    assert "0.373986 on 1 df" in run("show survey.fit")
    effect = rows(run("show survey.fit --params"))[3]
    assert (effect["name"], float(effect["estimate"]), float(effect["std_error"])) == (
        "alcohol=yes:cigarettes=yes",
        pytest.approx(2.05453, abs=1e-5),
        pytest.approx(0.17406, abs=1e-5),
    )
    a, b, c, d = (float(row["log_potential"]) for row in rows(run("show survey.fit --tables"))[:4])
    assert a - b - c + d == pytest.approx(2.05453, abs=1e-5)


def test_score(run, fitted):
    assert run("score survey.fit survey.csv --json")["log_likelihood"] == pytest.approx(fitted["log_likelihood"])
    assert sum(
        math.exp(float(row["log_likelihood"])) for row in rows(run("score survey.fit survey.csv --per-row"))
    ) == pytest.approx(1)
    assert run("score survey.fit survey.csv --unnormalized --json")["log_likelihood"] is None


def test_query(run, fitted):
    assert run("query survey.fit --json")["marginals"]["alcohol"]["yes"] == pytest.approx(1949 / 2276)
    found = run("query survey.fit --given alcohol=YES,cigarettes=no --joint marijuana,alcohol --map --json")
    assert found["joint"]["yes,yes"] == pytest.approx(44.6168 / 500, abs=1e-5)
    assert (found["map"]["marijuana"], found["exact"]) == ("no", True)


def test_samples_are_seeded_and_read_back(run, fitted):
    drawn = run("sample survey.fit -n 500 --seed 1 --given cigarettes=yes")
    assert drawn == run("sample survey.fit -n 500 --seed 1 --given cigarettes=yes")
    assert {row["cigarettes"] for row in rows(drawn)} == {"yes"}
    run("sample survey.fit -n 5000 --seed 1 -o drawn.csv")
    assert run("fit survey.mrf drawn.csv -o again.fit --json")["examples"] == 5000


def test_predict(run, fitted):
    Path("gaps.csv").write_text("alcohol,cigarettes,marijuana,note\nyes,yes,,a\nno,?,no,b\n")
    first, second = rows(run("predict survey.fit gaps.csv --proba"))
    assert (first["marijuana"], second["cigarettes"], second["note"]) == ("yes", "no", "b")
    assert float(first["marijuana=yes"]) == pytest.approx(910.383 / 1449, abs=1e-5)
    assert run("predict survey.fit survey.csv --target marijuana --json")["accuracy"] == pytest.approx(
        (279 + 43 + 456 + 911) / 2276
    )


def test_export_and_uai_results(run, fitted):
    run("export survey.fit -o survey.uai")
    run("export survey.fit -o survey.graphml")
    Path("seen.evid").write_text("1 0 1")
    words = run("query survey.uai --evidence seen.evid --map --uai").split()
    assert float(words[1]) * math.log(10) == pytest.approx(run("query survey.fit --given alcohol=yes --json")["log_z"])
    assert (words[0], words[2:4], words[-5:]) == ("PR", ["MAR", "3"], ["MPE", "3", "1", "1", "1"])
    assert nx.read_graphml("survey.graphml").number_of_edges() == 6


def test_settings(run):
    Path("ring.mrf").write_text(
        "const N = 2\nvar s[N]: spin\nparam J\nclique (s[i], s[(i + 1) % N]) for i in N: J * s[i] * s[(i + 1) % N]"
    )
    assert run("query ring.mrf --set N=5 --set J=0.5 --json")["log_z"] == pytest.approx(
        math.log((2 * math.cosh(0.5)) ** 5 + (2 * math.sinh(0.5)) ** 5)
    )


def test_no_output_takes_the_place_of_an_input(run):
    Path("graph.mrf").write_text("set E\nvar x[3]: bit\nclique (x[i], x[j]) for i, j in E")
    Path("e.csv").write_text("0,1\n1,2\n")
    assert "overwritten" in run("sample graph.mrf --set E=e.csv -o e.csv", 2)
    with pytest.raises(mrfdsl.OptionError, match="overwritten"):
        mrfdsl.load("survey.mrf").fit("survey.csv", weights="count").save("survey.csv")


def test_a_long_table_by_group_and_index(run):
    """Each sentence's rows are out of order, and only in the order of `at` do its tags always alternate."""
    chain = "set T = rows\nvar tag[T]: bit\nparam J with l2(1)\n"
    Path("chain.mrf").write_text(chain + "clique (tag[t], tag[t + 1]) for t in T: J * (tag[t] == tag[t + 1])")
    Path("long.csv").write_text("id,at,tag\n" + "".join(f"{k},{t},{t % 2}\n" for k in range(9) for t in (0, 2, 1)))
    found = run("fit chain.mrf long.csv --group id --index at --validate long.csv --threads 1 --json")
    (coupling,) = (float(row["estimate"]) for row in rows(run("show chain.fit --params")))
    assert found["examples"] == 9
    assert 18 / (1 + math.exp(-coupling)) + 2 * coupling == pytest.approx(0, abs=0.2)


def test_learners(run):
    assert run("learners --json")["pcd"]["options"]["k"]["help"] in run("learners")


def test_a_fit_that_did_not_converge_is_saved_and_can_go_on(run):
    assert run("fit survey.mrf survey.csv --weights count --opt max_iter=2 --json", 3)["converged"] is False
    assert run("fit survey.mrf survey.csv --weights count --resume --json")["deviance"] == pytest.approx(
        0.37399, abs=1e-5
    )


def test_a_default_name_never_costs_the_earlier_fit(run, fitted):
    run("fit survey.mrf survey.csv --weights count --learner pseudolikelihood")
    assert run("show survey.fit.old --json")["learner"] == "moment-matching"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit survey.mrf survey.csv", "--weights"),
        ("fit survey.mrf absent.csv", "absent.csv"),
        ("fit absent.mrf survey.csv", "absent.mrf"),
        ("fit survey.csv survey.mrf", "survey.csv:1"),
        ("fit survey.mrf survey.csv --weights count -o survey.csv", "overwritten"),
        ("fit survey.mrf survey.csv --weights count -o no/where.fit", "folder"),
        ("fit survey.mrf survey.csv --weights count --opt k", "NAME=VALUE"),
        ("fit survey.mrf survey.csv --weights count --seed -1", "seed"),
        ("compile survey.mrf --set K=3", "no set, const or param"),
        ("compile survey.mrf --max-memory lots", "4GB"),
        ("query survey.mrf --given alcool=yes", "Did you mean 'alcohol'"),
        ("query survey.mrf --given alcohol=maybe", "no, yes"),
        ("query survey.mrf --method gibs", "Did you mean 'gibbs'"),
        ("query survey.mrf --opt sweeps=many", "number"),
        ("sample survey.mrf -n 0", "at least 1"),
        ("export survey.mrf -o survey.xml", ".graphml"),
        ("sample survey.mrf -o drawn.npy", "The output is CSV"),
        ("predict survey.mrf survey.csv -o filled.csv.gz", "The output is CSV"),
        ("sample survey.mrf --opt n=3", "cannot be given in --opt"),
        ("fit survey.mrf survey.csv --weights count --opt seed=3", "cannot be given in --opt"),
        ("query survey.mrf --given alcohol=yes,alcohol=no", "two values"),
    ],
)
def test_mistakes(run, line, message):
    assert message in run(line, 2)


def test_a_small_fit_loads_nothing_heavy(run):
    program = (
        "import sys, mrfdsl; mrfdsl.load('survey.mrf').fit('survey.csv', weights='count').summary();"
        "print({'numba', 'sympy', 'pandas', 'matplotlib', 'networkx', 'scipy.optimize'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_a_setting_that_names_nothing(run):
    Path("one.mrf").write_text("var a: bit\nparam J\nclique (a): J * a")
    assert "'x' is not declared" in run("query one.mrf --set J=x", 2)
