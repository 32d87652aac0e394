"""Learners, and the optimisers and training loop that they share."""

from mrfdsl.learners.ascent import Gradient
from mrfdsl.learners.completing import Completing
from mrfdsl.learners.contrastive import CD, MCMC, PCD, Contrastive
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.moment_matching import MomentMatching
from mrfdsl.learners.nce import NCE
from mrfdsl.learners.problem import Learner, Problem, Step, option
from mrfdsl.learners.pseudolikelihood import Pseudolikelihood
from mrfdsl.learners.score_matching import ScoreMatching
from mrfdsl.learners.stochastic import Stochastic
from mrfdsl.learners.sums import Loss, over_lanes

__all__ = [
    "CD",
    "MCMC",
    "NCE",
    "PCD",
    "Completing",
    "Contrastive",
    "Deterministic",
    "Gradient",
    "Learner",
    "Loss",
    "MomentMatching",
    "Problem",
    "Pseudolikelihood",
    "ScoreMatching",
    "Step",
    "Stochastic",
    "option",
    "over_lanes",
]
