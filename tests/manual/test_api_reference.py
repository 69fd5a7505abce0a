"""docs/api.md is current and complete."""

import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import jaxtd

api = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_api.py")))


def test_the_page_is_current():
    assert api.PAGE.read_text("utf-8") == api.page(), "run `python docs/make_api.py`"


def test_every_public_subpackage_has_a_section():
    modules = {f"jaxtd.{name}" for name in jaxtd.__all__ if inspect.ismodule(getattr(jaxtd, name))}
    assert modules <= set(api.GUIDES)


def test_every_public_name_has_a_docstring():
    named = {f"{module}.{name}": value for module in api.GUIDES for name, value in api.public(module).items()}
    for name, cls in list(named.items()):
        if inspect.isclass(cls):
            named |= {f"{name}.{member}": value for member, value in api.members(cls).items()}
    assert [name for name, value in named.items() if not api.description(value)] == []
