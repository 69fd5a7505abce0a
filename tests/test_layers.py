"""Each layer imports only from those before it, as docs/architecture.md says."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jaxtd

LAYERS = [
    "advice",
    "checks",
    "parts",
    "core",
    "kernels",
    "envs values schedules",
    "estimates",
    "learners exact",
    "metrics",
    "identity",
    "engine",
    "conformance logged analysis",
    "plot",
    "storage",
    "study",
    "experiments",
    "cli __main__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
PACKAGE = Path(jaxtd.__file__).parent


def imported_modules(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


IMPORTS = [
    (file.relative_to(PACKAGE).parts[0].removesuffix(".py"), module.split("."))
    for file in PACKAGE.rglob("*.py")
    for module in imported_modules(file)
]
OWN = {(user, path[1]) for user, path in IMPORTS if path[0] == "jaxtd" and path[1:] and path[1] in RANK}


def test_no_layer_imports_a_later_one():
    assert {(user, used) for user, used in OWN if RANK[used] > RANK[user]} == set()


def test_no_modules_import_each_other_even_for_types():
    def name(file):
        return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)

    files = {name(file): file for file in PACKAGE.rglob("*.py") if file.stem != "__init__"}
    graph = {
        module: {
            found
            for full in imported_modules(file)
            for found in {full, full.rpartition(".")[0]} & files.keys()
        }
        for module, file in files.items()
    }
    assert "jaxtd.storage.spec" in graph["jaxtd.study.result"]
    graphlib.TopologicalSorter(graph).prepare()  # A circle raises an error that lists it.


def test_no_two_classes_have_one_name():
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_learners_import_no_environment():
    assert ("learners", "kernels") in OWN
    assert ("learners", "envs") not in OWN


def test_no_private_jax_module_is_imported():
    assert [path for _, path in IMPORTS if path[0] == "jax" and any(p.startswith("_") for p in path)] == []


def test_importing_changes_no_global_setting():
    script = """
import os, jax, matplotlib
settings = lambda: (dict(jax.config.values), repr(dict.items(matplotlib.rcParams)), dict(os.environ))
before = settings()
from jaxtd import *
after = settings()
print({key: after[0][key] for key in before[0]} == before[0] and after[1:] == before[1:])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"
