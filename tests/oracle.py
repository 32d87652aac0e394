"""Random small models and their answers by enumeration. Nothing here comes from the package."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

DOMAINS = {"bit": [0, 1], "spin": [-1, 1], "1..3": [1, 2, 3], "{2, 0, 5, 1}": [2, 0, 5, 1], "{7}": [7]}
FEATURES = {
    1: {"{0}": lambda a: a, "({0} > 0)": lambda a: a > 0, "{0}^2 / 4": lambda a: a * a / 4},
    2: {
        "{0} * {1} / 3": lambda a, b: a * b / 3,
        "({0} == {1})": lambda a, b: a == b,
        "abs({0} - {1})": lambda a, b: abs(a - b),
    },
    3: {
        "({0} < {1} or {2} > 0)": lambda a, b, c: a < b or c > 0,
        "min({0}, {1}) * {2} / 9": lambda a, b, c: min(a, b) * c / 9,
    },
}


@dataclass(frozen=True)
class Clique:
    kind: str  # "table" is learned, "weight" is a parameter times a feature, and "fixed" may hold zeros
    scope: tuple
    values: np.ndarray
    feature: str = ""


@dataclass(frozen=True)
class Model:
    domains: tuple
    cliques: tuple
    hidden: tuple = ()

    @property
    def names(self):
        return [f"v{k}" for k in range(len(self.domains))]

    @property
    def labels(self):
        return [DOMAINS[domain] for domain in self.domains]

    def text(self, names=None, backwards=False):
        names = names or self.names
        step = -1 if backwards else 1
        roles = ["hidden" if k in self.hidden else "var" for k in range(len(names))]
        lines = [f"{role} {name}: {domain}" for role, name, domain in zip(roles, names, self.domains, strict=True)][
            ::step
        ]
        for k, clique in list(enumerate(self.cliques))[::step]:
            scope = [names[v] for v in clique.scope]
            lines += {
                "table": [f"clique p{k} ({', '.join(scope)})"],
                "weight": [f"param p{k}", f"clique ({', '.join(scope)}): p{k} * {clique.feature.format(*scope)}"],
                "fixed": [f"clique ({', '.join(scope)}): log({clique.values.tolist()})"],
            }[clique.kind]
        return "\n".join(lines)

    @property
    def params(self):
        return {f"p{k}": clique.values for k, clique in enumerate(self.cliques) if clique.kind != "fixed"}

    def score(self, levels, params):
        total = 0.0
        for k, clique in enumerate(self.cliques):
            cell = tuple(levels[v] for v in clique.scope)
            if clique.kind == "table":
                total += params[f"p{k}"][cell]
            elif clique.kind == "weight":
                total += params[f"p{k}"] * FEATURES[len(cell)][clique.feature](
                    *(self.labels[v][levels[v]] for v in clique.scope)
                )
            else:
                total += math.log(clique.values[cell]) if clique.values[cell] else -math.inf
        return total

    def weights(self, params=None):
        """exp(score) with an axis for each variable."""
        shape = [len(labels) for labels in self.labels]
        scores = [self.score(levels, params or self.params) for levels in itertools.product(*map(range, shape))]
        return np.exp(scores).reshape(shape)

    def blanket(self, variable):
        return {v for clique in self.cliques if variable in clique.scope for v in clique.scope} - {variable}

    def draw(self, count, seed):
        """Exact samples, as levels `[example, variable]`."""
        weights = self.weights()
        cells = np.random.default_rng(seed).choice(weights.size, count, p=weights.ravel() / weights.sum())
        return np.column_stack(np.unravel_index(cells, weights.shape))

    def data(self, levels):
        """Columns of labels, where a level of -1 is a missing cell."""
        return {
            name: [None if level < 0 else labels[level] for level in levels[:, v]]
            for v, (name, labels) in enumerate(zip(self.names, self.labels, strict=True))
            if v not in self.hidden
        }

    def log_likelihood(self, levels, params):
        weights = self.weights(params)
        known = [
            tuple(slice(None) if level < 0 or v in self.hidden else level for v, level in enumerate(row))
            for row in levels
        ]
        return np.log([weights[cell].sum() / weights.sum() for cell in known])

    def pseudo_log_likelihood(self, levels, params):
        weights = self.weights(params)
        rows = [tuple(row) for row in levels]
        return np.array(
            [
                sum(math.log(weights[r] / weights[(*r[:v], slice(None), *r[v + 1 :])].sum()) for v in range(len(r)))
                for r in rows
            ]
        )

    def gradient(self, function):
        """Central differences of `function(params)`, by parameter."""
        found = {}
        for name, values in self.params.items():
            steps = 1e-5 * np.eye(values.size).reshape(-1, *values.shape)
            up, down = ([function({**self.params, name: values + sign * step}) for step in steps] for sign in (1, -1))
            found[name] = ((np.array(up) - down) / 2e-5).reshape(values.shape)
        return found


def random_model(seed, zeros=True, hidden=False):
    rng = np.random.default_rng(seed)
    domains = tuple(rng.choice(list(DOMAINS), rng.integers(2, 6), p=[0.3, 0.25, 0.25, 0.15, 0.05]).tolist())
    cliques = []
    for kind in ["table", *rng.choice(["table", "weight", "fixed"], rng.integers(0, 5)).tolist()]:
        scope = tuple(
            rng.choice(len(domains), rng.integers(1, 4), replace=rng.random() < 0.2 or len(domains) < 3).tolist()
        )
        shape = [len(DOMAINS[domains[v]]) for v in scope]
        values = np.asarray(rng.normal(0, 0.7, () if kind == "weight" else shape))
        if kind == "fixed":
            values = np.exp(values).round(2) * (rng.random(shape) > 0.25 * zeros)
            values.flat[0] = 1
        cliques.append(Clique(kind, scope, values, str(rng.choice(list(FEATURES[len(scope)])))))
    return Model(domains, tuple(cliques), (len(domains) - 1,) if hidden else ())


def models(**options):
    return st.integers(0, 2**32).map(lambda seed: random_model(seed, **options))


def marginal(weights, *variables):
    others = tuple(v for v in range(weights.ndim) if v not in variables)
    return weights.sum(others).transpose(np.argsort(np.argsort(variables))) / weights.sum()
