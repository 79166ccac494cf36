"""The benchmarks read files of cases as people and spreadsheets save them."""

import runpy
from pathlib import Path
from typing import Any

import pytest

CASES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/harness/cases.py"))


def read(folder: Path, text: str) -> Any:
    (folder / "cases.csv").write_bytes(text.encode())
    return CASES["read_cases"](CASES["NamedShape"], folder / "cases.csv", [])


@pytest.mark.parametrize(
    "text", ["\ufeffsuite,name,m,n,k\r\ns,é,1,2,3\r\n", "Suite, Name, M, N, K \n\n,,,,\ns, é ,1, 2, 3\n  \n"]
)
def test_a_byte_order_mark_and_blanks_change_nothing(tmp_path: Path, text: str) -> None:
    assert read(tmp_path, text) == [CASES["NamedShape"]("s", "é", 1, 2, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("suite;name;m;n;k\n", "split at commas, lacks suite, name, m, n, k"),
        ("suite,name,m,n,k\n\ns,a,1,n/a,3\n", "cases.csv:3: n needs a whole number, not 'n/a'"),
        ("suite,name,m,n,k\nTotal,,1,2,3\n", "cases.csv:2: name needs a value"),
    ],
)
def test_a_bad_file_is_refused_with_its_fault(tmp_path: Path, text: str, message: str) -> None:
    with pytest.raises(SystemExit, match=message):
        read(tmp_path, text)
