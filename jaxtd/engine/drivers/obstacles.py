"""What keeps a traced function from being compiled into one native function."""

import re

from jax.stages import Traced

_NEEDS_RUNTIME = {
    r"custom_call @\w*callback": "a callback to Python",
    r"custom_call(?! @LayoutConstraint)": "a library call, such as linear algebra",
    r"(sort|top_k)\b": "a sort",
    r"fft\b": "a Fourier transform",
}
# XLA turns one run's scatter into a single write, but not that of many runs together.
_SCATTER = {"scatter": "a scatter, such as `.at[]` in place of a `Store` or an `Estimate`"}


def obstacle(traced: Traced, together: bool) -> str | None:
    """An operation of `traced` that cannot stand in a native function, in which runs may step `together`."""
    text, patterns = traced.lower().as_text(), _NEEDS_RUNTIME | (_SCATTER if together else {})
    return next((name for pattern, name in patterns.items() if re.search(rf"hlo\.{pattern}", text)), None)
