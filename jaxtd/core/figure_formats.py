"""The formats in which figures are saved, known without loading matplotlib."""

from collections.abc import Sequence

from jaxtd.checks import check_choice

FORMATS = ("png", "pdf", "svg")


def check_formats(formats: str | Sequence[str]) -> list[str]:
    """One format or several, as a list without repeats."""
    named = [formats] if isinstance(formats, str) else formats
    return list(dict.fromkeys(check_choice("figure format", name, FORMATS) for name in named))
