#!/usr/bin/env python3
"""Runs the benchmarks on a GPU, saves their results, and writes the performance page's tables and chart.

The page is written from all that the folder holds, earlier runs included. A part with no result there keeps
its table. So does one with a wrong or failed case, and then the exit status is 1.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import charts
from harness import tables
from harness.results import Results, load

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build"


@dataclass(frozen=True)
class Part:
    name: str  # Of its results, and of its markers in the page.
    table: Callable[[Results], str]
    script: str | None = None  # None for the C++ program, whose printed text is its result.
    cases: str | None = None

    def result(self, folder: Path) -> Path:
        return folder / f"{self.name}.{'json' if self.script else 'txt'}"

    def unfinished(self, folder: Path) -> Path:
        """A file that exists until a run succeeds, since one that is cut short leaves only some cases."""
        return folder / f"{self.name}.unfinished"


PARTS = [
    Part("products", tables.suites, "products.py", "products.csv"),
    Part("real_shapes", partial(tables.suites, total=True), "products.py", "real_shapes.csv"),
    Part("cliffs", tables.suites, "products.py", "cliffs.csv"),
    Part("scientific", tables.suites, "products.py", "scientific.csv"),
    Part("quantized", tables.suites, "quantized.py"),
    Part("decode", tables.times, "decode.py"),
    Part("epilogues", tables.costs),
    Part("eager", tables.suites, "eager.py"),
    Part("models", tables.times, "models.py"),
    Part("accelerated", tables.times, "accelerated.py"),
    Part("host_time", tables.times, "host_time.py"),
]


def measure(part: Part, folder: Path, program: Path) -> None:
    print(f"== {part.name}", flush=True)
    result = part.result(folder)
    part.unfinished(folder).touch()
    if part.script:
        cases = ["--cases", str(HERE / "cases" / part.cases)] if part.cases else []
        run = subprocess.run([sys.executable, str(HERE / part.script), "--json", str(result), *cases])
    else:
        with result.open("w") as output:
            run = subprocess.run([program.resolve()], stdout=output)
        print(result.read_text(), end="", flush=True)
    if run.returncode == 0:
        part.unfinished(folder).unlink()


def write_page(folder: Path, docs: Path) -> list[str]:
    """Returns what is wrong with the results that it left out."""
    page = docs / "performance.md"
    text, charted, problems = page.read_text(encoding="utf-8"), [], []
    for part in PARTS:
        result = part.result(folder)
        try:
            results = load(result) if result.exists() else None
            if part.unfinished(folder).exists():
                raise ValueError(f"its last run failed or was cut short, as {part.unfinished(folder)} marks")
            if results:
                text = tables.with_table(text, part.name, part.table(results))
                charted += [result] if part.script == "products.py" else []
                print(f"{part.name}: written from {result}")
        except KeyError as key:
            problems.append(f"{part.name}: {result} is not this part's result: it lacks {key}")
        except ValueError as problem:
            problems.append(f"{part.name}: {problem}")
    page.write_text(text, encoding="utf-8")
    if charted:
        charts.draw(charts.speedups, docs / "speedups.svg", charted)
    return problems


def main() -> int:
    names = [part.name for part in PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--page-only", action="store_true", help="run nothing; needs no GPU")
    parser.add_argument("--results", type=Path, default=BUILD / "results", help="by default build/results")
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs", help="the folder of the page")
    parser.add_argument(
        "--epilogues",
        type=Path,
        default=BUILD / "benchmarks/epilogues",
        help="that program, once it is built",
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - set(names):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {', '.join(names)}")
    if not (args.docs / "performance.md").is_file():
        parser.error(f"{args.docs} has no performance.md")
    if args.page_only:
        if args.parts:
            parser.error("--page-only writes every part that has a result, so name none")
        if not any(part.result(args.results).exists() for part in PARTS):
            parser.error(f"{args.results} has no results, such as products.json")
    else:
        chosen = set(args.parts or names)
        if "epilogues" in chosen and not args.epilogues.is_file():
            advice = f"there is no {args.epilogues}; build it with `cmake --build build --target epilogues`"
            if args.parts:
                parser.error(advice)
            print(f"epilogues is skipped: {advice}", flush=True)
            chosen.remove("epilogues")
        args.results.mkdir(parents=True, exist_ok=True)
        for part in PARTS:
            if part.name in chosen:
                measure(part, args.results, args.epilogues)
    problems = write_page(args.results, args.docs)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
