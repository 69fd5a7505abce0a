"""Run benchmarks on the backend that JAX finds, print their tables, and write them as JSON and Markdown."""

import argparse
import json
import pkgutil
from pathlib import Path
from typing import Any

from benchmarks.timing import hardware

SUITES = {
    "workloads": "workloads:measure",
    "waiting": "waiting:measure",
    "accelerator": "accelerator:measure",
    "h100": "h100:measure",
    "families": "families:measure",
    "shapes": "families:measure_shapes",
    "sizes": "scaling:measure_sizes",
    "overheads": "scaling:measure_overheads",
    "networks": "networks:measure",
    "kernels": "kernels:measure",
    "logs": "logs:measure",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="?", default="workloads", choices=[*SUITES, "all"])
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for suite in SUITES if arguments.suite == "all" else [arguments.suite]:
        rows = pkgutil.resolve_name(f"benchmarks.{SUITES[suite]}")()
        machine = hardware()
        report = (
            f"{suite}: {', '.join(f'{key} {value}' for key, value in machine.items())}\n\n{table(rows)}\n"
        )
        print(report, flush=True)
        (arguments.out / f"{suite}.md").write_text(report, encoding="utf-8")
        (arguments.out / f"{suite}.json").write_text(
            json.dumps({"hardware": machine, "rows": rows}, indent=1)
        )
        if suite == "sizes":
            from benchmarks.scaling import draw

            draw(rows, arguments.out / "scaling.png")


def table(rows: list[dict[str, Any]]) -> str:
    """Rows as a Markdown table."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [
        columns,
        ["---"] * len(columns),
        *([_cell(row.get(name, "")) for name in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()
