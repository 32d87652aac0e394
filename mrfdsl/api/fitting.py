"""From a model and data to a fit."""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrfdsl.api import storage
from mrfdsl.api.assessment import assess
from mrfdsl.api.family import Family
from mrfdsl.api.files import discard_drafts, require_writable
from mrfdsl.api.fit import Fit, Interrupted
from mrfdsl.api.options import DATA_OPTIONS, chosen_seed, take
from mrfdsl.api.streaming import stream
from mrfdsl.api.training_data import Tally, TrainingData
from mrfdsl.compiler.effects import group_dimensions
from mrfdsl.data import DataOptions, is_path
from mrfdsl.data.chunks import pieces
from mrfdsl.errors import OptionError
from mrfdsl.graph.binding import Binding
from mrfdsl.inference.keys import Key
from mrfdsl.learners import Deterministic, Learner, Problem, Step, registry
from mrfdsl.learners.automatic import choose
from mrfdsl.learners.criteria import EBIC, CrossValidation, HeldOut
from mrfdsl.learners.geometry import Rates
from mrfdsl.learners.path import PenaltyPath
from mrfdsl.learners.training import Run, train
from mrfdsl.learners.validation import held_out_score
from mrfdsl.report.progress import progress_bar


@dataclass(frozen=True)
class Job:
    """The options of `Model.fit` that are neither the data's nor the learner's."""

    seed: int | None = None
    validate: Any = None  # held-out data: it is tracked, and the best parameters on it are kept
    statistics: Any = None  # the mean of f(x), to fit in place of data
    n: float = 1.0  # how many examples `statistics` stand for
    checkpoint: Any = None  # a file that the fit so far is written to, every so often
    resume: Any = None  # an unfinished fit or its file; True for the checkpoint, if there is one
    progress: bool | None = None  # by default, a bar is shown on a terminal
    select: str | None = None  # what chooses an `auto` strength: "ebic" or "cv"
    bootstrap: int | None = None  # replicates, which give intervals and edge inclusion rates
    errors: bool | None = None  # standard errors; by default, where they are cheap beside the fit

    def __post_init__(self) -> None:
        if self.select not in (None, "ebic", "cv"):
            raise OptionError(f"--select is ebic or cv, not '{self.select}'.")
        if self.errors not in (None, True, False):
            raise OptionError(f"errors is True, False or None, not {self.errors!r}.")
        count = self.bootstrap
        if count is not None and (not isinstance(count, int | np.integer) or count < 0 or count == 1):
            raise OptionError(f"--bootstrap takes a whole number of replicates, at least 2, not {count!r}.")
        if self.statistics is not None and (count or self.select == "cv"):
            raise OptionError("The bootstrap and cross-validation need examples, and moments have none. Pass data.")


_JOB_OPTIONS = tuple(field.name for field in fields(Job))
_COMMON_OPTIONS = (*_JOB_OPTIONS, *DATA_OPTIONS)


def fit(binding: Binding, data: Any, learner: str | Learner, options: Mapping[str, Any]) -> Fit:
    began, job = time.perf_counter(), Job(**take(options, _JOB_OPTIONS))
    own = {name: value for name, value in options.items() if name not in _COMMON_OPTIONS}
    if data is None and job.statistics is None:
        raise OptionError("A fit needs data, or `statistics=` and `n=`.")
    inputs = tuple(map(os.path.abspath, filter(is_path, (data, job.validate))))
    if job.checkpoint:
        require_writable(Path(job.checkpoint), [*inputs, binding.program.source.name])
        discard_drafts(Path(job.checkpoint))
    before, chosen, why = _earlier(job), _learner(learner, own), "it was asked for"
    seed = chosen_seed(before.record["seed"] if before and job.seed is None else job.seed)
    training = _training_data(binding, data, options, job)
    family, problem = training.family, training.problem(Key(seed))
    problem = problem if job.statistics is None else _with_moments(problem, family, job)
    if chosen is None:
        name, why = choose(problem)
        chosen = registry.create(name, own, _COMMON_OPTIONS)
    identity = {
        "learner": chosen.name,
        "options": _options(chosen),
        "seed": seed,
        "data": training.tally.fingerprint,
        "model": _model_print(family, job),
    }
    held = None if job.validate is None else TrainingData.of(family, family.read(job.validate, {})).problem(problem.key)
    path = _path(family, problem, chosen, job, held)
    run = _resumed(before, identity) if before else Run(Step(family.compiled.start))
    rates = None if problem.conditional or problem.statistics is not None else Rates.of(problem.batches[0]).shares

    def as_fit(run: Run) -> Fit:
        record: dict[str, Any] = (
            identity | {"why": why} | _outcome(run, problem, training.tally) | {"seconds": time.perf_counter() - began}
        )
        memory = None if run.finished else {**run.step.memory, "latest": run.step.theta}
        findings: dict[str, Any] = {key: record.pop(key) for key in ("path", "floors") if key in record}
        return Fit(family, run.theta.astype(float), rates, record, run.history, findings, memory, inputs)

    with progress_bar(chosen.name, job.progress) as show:
        run = train(
            (path or chosen).steps(problem, run.step),
            run,
            held_out_score(held) if held and not path else None,
            lambda step: show(step.iteration, step.planned, step.objective),
            (lambda run: storage.save(as_fit(run), Path(job.checkpoint))) if job.checkpoint else None,
        )
    result = as_fit(run)
    if run.finished:
        if path:
            problem = replace(problem, penalty=problem.penalty.chosen(result.strength))
        with suppress(KeyboardInterrupt):
            result = assess(result, problem, chosen, job.errors, job.bootstrap)
            return replace(result, record={**result.record, "seconds": time.perf_counter() - began})
    if job.checkpoint:
        storage.save(result, Path(job.checkpoint))
    raise Interrupted(result)


def _path(family: Family, problem: Problem, learner: Learner, job: Job, held: Problem | None) -> PenaltyPath | None:
    """The search for the strength of the `auto` penalties, if there are any."""
    charges = problem.penalty.automatic
    if not charges:
        if job.select:
            raise OptionError(
                "--select chooses the strength of an `auto` penalty, such as l1(auto). This model has none."
            )
        return None
    if not isinstance(learner, Deterministic):
        raise OptionError(
            f"An `auto` penalty is chosen by comparing converged fits, which {learner.name} does not give. "
            "Write a number in its place, or use a deterministic learner such as --learner pseudolikelihood."
        )
    if job.select == "ebic" or (not job.select and any(charge.kind != "l2" for charge in charges)):
        dimensions = partial(group_dimensions, problem.batches[0].structure)
        return PenaltyPath(learner, EBIC(learner, problem, family.compiled.start, dimensions))
    if held:
        return PenaltyPath(learner, HeldOut(held))
    if problem.statistics is not None or problem.streamed:
        raise OptionError("Cross-validation needs the examples in memory. Use --select ebic or --validate.")
    return PenaltyPath(learner, CrossValidation.of(learner, problem))


def _learner(learner: str | Learner, options: Mapping[str, Any]) -> Learner | None:
    """The learner, or None if it is left to `auto`."""
    if isinstance(learner, str):
        return None if learner == registry.AUTO else registry.create(learner, options, _COMMON_OPTIONS)
    if options:
        raise OptionError(
            f"'{next(iter(options))}' is not an option of a fit. Give a learner's options to the learner itself."
        )
    return registry.checked(learner)


def _options(learner: Any) -> dict[str, Any]:
    given = asdict(learner) if is_dataclass(learner) else {}  # type: ignore[arg-type]
    return {name: value for name, value in given.items() if isinstance(value, int | float | str | None)}


def _training_data(binding: Binding, data: Any, options: Mapping[str, Any], job: Job) -> TrainingData:
    reading = DataOptions(**take(options, DATA_OPTIONS))
    chunks = pieces(data, binding.schema, reading)
    found = stream(binding, chunks, reading) if chunks else TrainingData.read(binding, data, options)
    if found.streamed and (job.bootstrap or job.select == "cv"):
        raise OptionError(
            "The bootstrap and cross-validation need the data in memory, and it comes in chunks. Use a sample of it."
        )
    return found


def _with_moments(problem: Problem, family: Family, job: Job) -> Problem:
    """The problem in which `job.statistics` stand for the examples."""
    named = isinstance(job.statistics, Mapping) and set(job.statistics) == set(family.features)
    moments = np.asarray([job.statistics[name] for name in family.features] if named else job.statistics)
    numbers = moments.shape == (problem.size,) and moments.dtype.kind in "iuf" and np.isfinite(moments).all()
    if not numbers or not job.n > 0:
        raise OptionError(
            f"`statistics` takes {problem.size:,} finite means, in the order of `family.features`, "
            "and `n` a count above 0."
        )
    if problem.conditional or problem.has_hidden:
        raise OptionError("Moments alone cannot fit a model with inputs or hidden variables. Pass data.")
    blank = replace(problem.batches[0].freed(), weight=np.full((1, 1), float(job.n)))
    return replace(problem, batches=(blank,), statistics=moments.astype(float))


def _outcome(run: Run, problem: Problem, tally: Tally) -> dict[str, Any]:
    step = run.step
    kept = max(
        (entry for entry in reversed(run.history) if "validation" in entry),
        key=lambda entry: entry["validation"],
        default=None,
    )
    warnings = []
    if step.converged is False or not run.finished:
        remedy = (
            "Raise --opt max_iter, add an l2 penalty, or go on with --resume."
            if problem.statistics is None
            else "Check that some distribution has these means, and then raise max_iter."
        )
        warnings.append(f"The fit did not converge: {step.reason or 'it was interrupted'}. {remedy}")
    return {
        "converged": step.converged if run.finished else False,
        "stopped": step.reason or "it was interrupted",
        "iterations": step.iteration,
        "objective": kept["objective"] if kept else step.objective,
        "gradient_norm": step.gradient_norm,
        "examples": int(problem.total) if problem.total.is_integer() else problem.total,
        "rows": tally.rows,
        "incomplete_rows": tally.incomplete_rows,
        "missing_cells": tally.missing_cells,
        "features": problem.size,
        **({"validation": kept["validation"], "kept_iteration": kept["iteration"]} if kept else {}),
        **step.details,
        "notes": list(tally.notes),
        "warnings": warnings,
    }


def _model_print(family: Family, job: Job) -> str:
    compiled = family.compiled
    strengths = [charge.strength for charge in compiled.penalty.charges]
    return hashlib.blake2b(
        f"{compiled.binding.program.cliques}{compiled.size}{strengths}{job.select or ''}".encode(), digest_size=12
    ).hexdigest()


def _earlier(job: Job) -> Fit | None:
    if job.resume is True:
        return storage.load(Path(job.checkpoint)) if job.checkpoint and Path(job.checkpoint).exists() else None
    return job.resume if isinstance(job.resume, Fit) else storage.load(Path(job.resume)) if job.resume else None


def _resumed(before: Fit, identity: Mapping[str, Any]) -> Run:
    # A deterministic fit can go on under other limits, since they do not alter where it is heading.
    for key in identity.keys() - ({"options"} if before.record["objective"] is not None else set()):
        if before.record[key] != identity[key]:
            raise OptionError(
                f"The fit to resume was made with different {key}. Repeat its command, or leave out --resume."
            )
    memory = dict(before.memory or {})
    step = Step(memory.pop("latest", before.theta), before.record["iterations"], memory=memory)
    return Run(step, before.history, before.theta if "validation" in before.record else None)
