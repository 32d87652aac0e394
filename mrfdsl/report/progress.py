"""A progress bar that appears only once a fit has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress

_PATIENCE = 1.5  # seconds before the bar appears
_LOG_EVERY = 10.0  # seconds between lines, where there is no terminal to draw on


@contextmanager
def progress_bar(title: str, wanted: bool | None) -> Iterator[Callable[[int, int | None, float | None], None]]:
    """Gives a function of the iteration, the planned count and the objective. By default only a terminal shows it."""
    terminal = bool(sys.stderr and sys.stderr.isatty())
    due, bars = time.perf_counter() + (_PATIENCE if terminal else _LOG_EVERY), list[Any]()

    def show(iteration: int, planned: int | None, objective: float | None) -> None:
        nonlocal due
        if not (terminal if wanted is None else wanted) or time.perf_counter() < due:
            return
        due = time.perf_counter() + (0.1 if terminal else _LOG_EVERY)
        text = f"{title}: iteration {iteration:,}" + (f" of {planned:,}" if planned else "")
        text += "" if objective is None else f", objective {objective:,.4f}"
        if not terminal:
            print(text, file=sys.stderr, flush=True)
            return
        if not bars:
            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bars.extend([bar, bar.add_task(title, total=planned)])
        bars[0].update(bars[1], completed=iteration, description=text)

    with ExitStack() as stack:
        yield show
