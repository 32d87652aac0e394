"""The default choice of learner, which depends on the model and the data alone."""

import numpy as np

from mrfdsl.learners.moment_matching import exact_cost
from mrfdsl.learners.problem import Problem
from mrfdsl.learners.pseudolikelihood import has_plain_conditionals
from mrfdsl.learners.score_matching import unsuited

EXACT_BUDGET = 2e8  # operations in one gradient
EXACT_BUDGET_PER_CELL = 1e5  # more for each variable of each example, where every example has its own Z
_HIDDEN_SHARE = 0.1  # restarts and slow convergence need many more gradients


def choose(problem: Problem) -> tuple[str, str]:
    """The name of a learner, and why."""
    variables = sum(batch.structure.layout.variables for batch in problem.batches) if problem.conditional else 0
    budget = (EXACT_BUDGET + EXACT_BUDGET_PER_CELL * variables) * (_HIDDEN_SHARE if problem.has_hidden else 1)
    cost = exact_cost(problem, budget)
    if np.isfinite(cost):
        return (
            "moment-matching",
            f"an exact gradient takes about {cost:.2g} operations, within the budget of {budget:.2g}",
        )
    reason = f"an exact gradient would take over {budget:.2g} operations"
    if problem.has_hidden:
        return "pcd", f"{reason}, and some variables are hidden"
    if problem.statistics is not None:
        return "pcd", f"{reason}, and only moments are given"
    if has_plain_conditionals(problem):
        return "pseudolikelihood", f"{reason}, and no variable is hidden"
    reason += ", a real variable is not Gaussian given the others"
    if flaw := unsuited(problem):
        return "pcd" if problem.conditional else "nce", f"{reason}, and {flaw}"
    return "score-matching", f"{reason}, and the density is smooth"
