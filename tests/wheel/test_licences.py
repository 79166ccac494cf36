"""The installed wheel has the licence of all the code that it holds."""

import re
from importlib.metadata import files

import pytest

FILES = files("tilewright") or []
LICENCES = {file.stem: file for file in FILES if file.parent.name == "licenses"}
MIT, BSD = "Permission is hereby granted", "Redistribution and use in source and binary forms"


@pytest.mark.parametrize(
    ("name", "holder", "terms"),
    [
        ("LICENSE", "Tilewright", MIT),
        ("cli11", "University of Cincinnati", BSD),
        ("fmt", "Victor Zverovich", MIT),
        ("lz4", "Yann Collet", BSD),
        ("nanobind", "Wenzel Jakob", BSD),
        ("nlohmann_json", "Niels Lohmann", MIT),
        ("robin_map", "Thibaut Goetghebuer-Planchon", MIT),
        ("zstd", "Meta Platforms|Facebook", BSD),
    ],
)
def test_a_licence_has_its_holder_and_its_terms(name: str, holder: str, terms: str) -> None:
    text = LICENCES[name].read_text()
    assert re.search(holder, text)
    assert terms in text


def test_each_bundled_library_has_a_licence() -> None:
    bundled = {file.name.split("-")[0] for file in FILES if file.parent.name == "tilewright.libs"}
    assert bundled
    assert bundled <= {f"lib{name}" for name in LICENCES}
