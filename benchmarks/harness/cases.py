"""Reads a CSV file of cases."""

import argparse
import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, get_type_hints


@dataclass(frozen=True)
class NamedShape:
    """The columns that every file has."""

    suite: str
    name: str
    m: int
    n: int
    k: int


Case = TypeVar("Case", bound=NamedShape)


def add_case_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    file = Path(__file__).parents[1] / "cases" / default
    parser.add_argument("names", nargs="*", metavar="NAME", help="suites or cases; by default all")
    parser.add_argument("--cases", type=Path, default=file, metavar="CSV", help=f"by default cases/{default}")


def _each_case(kind: type[Case], file: Path) -> Iterator[Case]:
    columns = get_type_hints(kind)
    with file.open(encoding="utf-8-sig", newline="") as text:
        reader = csv.reader(text, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
        header = [cell.lower() for cell in next(rows, [])]
        if missing := [column for column in columns if column not in header]:
            raise SystemExit(f"{file}: the first line, split at commas, lacks {', '.join(missing)}")
        for row in rows:
            cells, values = dict(zip(header, row, strict=False)), {}
            for column, parse in columns.items():
                cell = cells.get(column, "")
                if not cell or (parse is int and not cell.isdecimal()):
                    wanted = "a whole number" if parse is int else "a value"
                    raise SystemExit(f"{file}:{reader.line_num}: {column} needs {wanted}, not {cell!r}")
                values[column] = parse(cell)
            yield kind(**values)


def read_cases(kind: type[Case], file: Path, names: list[str]) -> list[Case]:
    """The named suites and cases, or all. `kind` is a dataclass with a field for each column."""
    cases = list(_each_case(kind, file))
    if unknown := set(names) - {name for case in cases for name in (case.suite, case.name)}:
        raise SystemExit(f"{file} has no suite or case called {', '.join(sorted(unknown))}")
    return [case for case in cases if not names or case.suite in names or case.name in names]
