"""Write tutorial.ipynb and the tutorial's figures from tutorial.md: python docs/make_tutorial.py"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat

PAGE = Path(__file__).with_name("tutorial.md")
NOTEBOOK = PAGE.with_suffix(".ipynb")
# A block of code, and the picture of what it draws.
STEP = re.compile(r"^```python\n(.*?)\n```\n\n!\[.*?\]\((.*?)\)$", re.DOTALL | re.MULTILINE)


def notebook() -> nbformat.NotebookNode:
    """The page as cells, without the pictures that running them draws."""
    parts = STEP.split(PAGE.read_text("utf-8"))
    cells = [nbformat.v4.new_markdown_cell(parts[0].strip())]
    for code, text in zip(parts[1::3], parts[3::3], strict=True):
        cells += [nbformat.v4.new_code_cell(code), nbformat.v4.new_markdown_cell(text.strip())]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def steps() -> Iterator[tuple[Path, dict[str, Any]]]:
    """Run the blocks in turn. After each, give its picture's path and the names defined so far."""
    names: dict[str, Any] = {}
    for code, picture in STEP.findall(PAGE.read_text("utf-8")):
        exec(code, names)
        yield PAGE.parent / picture, dict(names)


if __name__ == "__main__":
    nbformat.write(notebook(), NOTEBOOK)
    for path, names in steps():
        names["ax"].figure.savefig(path, dpi=80)
