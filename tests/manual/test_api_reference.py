"""docs/api.md is current and complete."""

import inspect
import re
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


def test_a_class_lists_only_the_parameters_that_it_adds_or_changes():
    page = api.page()
    assert "`tdrc`: `TDRC(..., lam=0.9, eta=1.0, beta=1.0)`, extends `TDLearner`" in page
    assert "`AfterstateLearning(..., values='afterstates')`, extends `TDController`" in page


def test_every_public_name_is_on_the_page():
    listed = set(re.findall(r"`(\w+)[(`]", api.page()))
    assert {name for module in api.GUIDES for name in api.public(module)} <= listed
