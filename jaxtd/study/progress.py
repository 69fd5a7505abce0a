"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jaxtd.engine import Standing

Progress = bool | str  # whether to show a bar, or its title


@contextmanager
def progress_bar(
    progress: Progress, runs: int, standing: Callable[[], Standing]
) -> Iterator[Callable[[], None]]:
    """A function that brings a bar on stderr up to the work's `standing`."""
    if not (progress and runs):
        yield lambda: None
        return
    from tqdm import tqdm

    def remarks(now: Standing) -> str:
        left = "?" if now.seconds_left is None else tqdm.format_interval(now.seconds_left)
        compiling = f", compiling {now.compiled + 1} of {now.programs}" if now.compiled < now.programs else ""
        return f"{left} left{compiling}"

    with tqdm(
        total=runs,
        initial=int(standing().runs_done),
        desc=progress if isinstance(progress, str) else None,
        postfix=remarks(standing()),
        bar_format="{l_bar}{bar}| {n:,}/{total:,} runs [{elapsed}{postfix}]",
        mininterval=0.1 if sys.stderr.isatty() else 10.0,  # A log file gets a line now and then.
        miniters=0,
    ) as bar:

        def update() -> None:
            now = standing()
            bar.n = max(bar.n, int(now.runs_done))
            bar.set_postfix_str(remarks(now), refresh=False)
            bar.update(0)

        yield update
