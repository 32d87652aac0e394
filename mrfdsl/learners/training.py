"""The one training loop: history, progress, held-out data, checkpoints and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mrfdsl.errors import ClusterError, FitError
from mrfdsl.learners.problem import Step

_RECORDS = 200  # about how many entries of history a planned run leaves
_VALIDATIONS = 20
_SECONDS_BETWEEN_CHECKPOINTS = 5.0
_CHECKPOINT_SHARE = 0.02  # of the time


@dataclass(frozen=True, eq=False)
class Run:
    """A fit so far. `best` is the θ that scored highest on held-out data, if there is any."""

    step: Step
    history: list[dict[str, Any]] = field(default_factory=list)
    best: np.ndarray | None = None
    finished: bool = False

    @property
    def theta(self) -> np.ndarray:
        return self.step.theta if self.best is None else self.best


def train(
    steps: Iterator[Step],
    run: Run,
    validate: Callable[[np.ndarray], float] | None = None,
    progress: Callable[[Step], None] | None = None,
    checkpoint: Callable[[Run], None] | None = None,
) -> Run:
    """Take the steps that go on from `run`. After Ctrl-C, return an unfinished run at the end of the step."""
    history, best, step = list(run.history), run.best, run.step
    began = time.perf_counter() - (history[-1]["seconds"] if history else 0)
    due = time.perf_counter() + _SECONDS_BETWEEN_CHECKPOINTS

    def record(validating: bool) -> None:
        nonlocal best
        if history and history[-1]["iteration"] == step.iteration:
            history.pop()
        entry = {"iteration": step.iteration, "objective": step.objective, "gradient_norm": step.gradient_norm}
        if validate and validating:
            entry["validation"] = score = validate(step.theta)
            if all(score >= earlier.get("validation", -np.inf) for earlier in history):
                best = step.theta.copy()
        history.append({**entry, "seconds": time.perf_counter() - began})

    def saved_on_loss() -> Iterator[Step]:
        try:
            yield from steps
        except ClusterError:
            if checkpoint:
                checkpoint(Run(step, history, best))
            raise

    with _deferred_interrupt() as interrupted:
        for step in saved_on_loss():
            stride = max(step.planned // _VALIDATIONS, 1) if step.planned else 5
            measured = step.gradient_norm is not None or step.objective is not None
            spaced = (
                not step.planned or not history or step.iteration - history[-1]["iteration"] >= step.planned // _RECORDS
            )
            if (validate and step.iteration % stride == 0) or (measured and spaced):
                record(validating=step.iteration % stride == 0)
            if progress:
                progress(step)
            if interrupted.is_set():
                return Run(step, history, best)
            if checkpoint and not step.reason and (now := time.perf_counter()) > due:
                checkpoint(Run(step, history, best))
                due = now + max(_SECONDS_BETWEEN_CHECKPOINTS, (time.perf_counter() - now) / _CHECKPOINT_SHARE)
    if not np.isfinite(step.theta).all():
        raise FitError("The fit diverged: some parameters are not finite. Add an l2 penalty, or use another learner.")
    record(validating=True)
    return Run(replace(step, memory={}), history, best, finished=True)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that no step is left half made. A second interrupts at once."""
    event = threading.Event()
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield event
        return

    def defer(*_: Any) -> None:
        event.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, defer)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
