"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = bool | str  # whether to show a bar, or its title


@contextmanager
def progress_bar(progress: Progress, runs: int, begun: float) -> Iterator[Callable[[float], object]]:
    """A function that moves a bar on stderr to some runs done, shares of runs included, from `begun`."""
    if not (progress and runs):
        yield lambda _: None
        return
    from tqdm import tqdm

    title = progress if isinstance(progress, str) else None
    # A log file gets a line now and then, not ten a second.
    pace = {"mininterval": 0.1 if sys.stderr.isatty() else 10.0, "miniters": 0}
    with tqdm(total=runs, initial=begun, desc=title, unit=" runs", unit_scale=True, **pace) as bar:

        def move(done: float) -> None:
            bar.n = min(max(bar.n, done), runs)
            bar.update(0)

        yield move
