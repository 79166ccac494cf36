#!/usr/bin/env python3
"""Fits the constants of src/search/cost.h to the timings in this folder, and writes them there.

`make fit` runs it. The problems of the suite `held-out` only judge the result.
"""

import argparse
import csv
import ctypes
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, minimize

Floats = NDArray[np.float64]

HERE = Path(__file__).parent
HEADER = HERE.parents[1] / "src/search/cost.h"
CONSTANT = re.compile(r"^(  double (\w+) = )([\d.e+-]+);", re.MULTILINE)
GIGABYTES_PER_SECOND = {"h100": 3352, "h200": 4814}  # By how a file's name starts. Each file is one run.

FORGIVEN = 0.75  # Ranking is what matters, so this share of a problem's common error costs nothing.
NOISE = 0.05  # Larger errors count as their square roots.
BAD_PICK = 0.15  # And so do larger losses.
SMALL_SUITE = 60  # Down to this many problems, a smaller suite's picks count for more.
ANCHOR = 0.1  # Draws each constant to where it was, so that one on which no timing bears stays there.


class Stage(NamedTuple):
    doubt: float  # A schedule that is predicted this much slower counts as picked e times less often.
    regret: float  # The weight of the time that those picks lose, beside the errors.
    is_smooth: bool = True  # Enough for derivatives to lead the way.


# Little doubt makes a rough landscape, so it comes last. Much doubt with much regret would reward a model
# that exaggerates its differences.
STAGES = (Stage(0.03, 1), Stage(0.015, 3), Stage(0.01, 5), Stage(0.005, 6, is_smooth=False))


class Timings:
    """Measured times, and the model's for the same schedules."""

    def __init__(self, library: Path) -> None:
        self._model = ctypes.CDLL(str(library.resolve()))
        self._model.add_rows.restype = ctypes.c_bool
        rows = []
        for path in sorted(HERE.glob("h[12]00*.csv")):
            with path.open(newline="") as file:
                own = [row | {"run": path.stem} for row in csv.DictReader(file)]
            schedules = (ctypes.c_char_p * len(own))(*(row["schedule"].encode() for row in own))
            if not self._model.add_rows(bytes(path), schedules, GIGABYTES_PER_SECOND[path.stem[:4]]):
                raise SystemExit(2)
            rows += own
        fields = ("run", "suite", "m", "n", "k", "batch", "dtype", "layout", "op")
        self.names, self.problem = np.unique(
            [" ".join(row[x] for x in fields) for row in rows], return_inverse=True
        )
        self.suites = np.array([row["suite"] for row in rows])
        self.is_short = np.array([int(row["m"]) <= 128 for row in rows])
        self.us = np.array([float(row["us"] or "nan") for row in rows])

    def predict(self, constants: Floats) -> Floats:
        if len(constants) != self._model.count_constants():
            raise SystemExit("the library was built from another cost.h; build it again")
        us = np.empty_like(self.us)
        self._model.predict(constants.ctypes, us.ctypes)
        return us

    def best(self, values: Floats) -> Floats:
        """For each row, the least value among its problem's rows."""
        least = np.full(len(self.names), np.inf)
        np.fmin.at(least, self.problem, values)
        return least[self.problem]

    def losses(self, constants: Floats) -> dict[str, Floats]:
        """By suite: the time of the model's pick for each problem, over the best time."""
        predicted = np.where(np.isnan(self.us), np.nan, self.predict(constants))
        picks = np.flatnonzero(predicted == self.best(predicted))
        picks = picks[np.unique(self.problem[picks], return_index=True)[1]]
        loss = (self.us / self.best(self.us))[picks]
        return {suite: loss[self.suites[picks] == suite] for suite in np.unique(self.suites)}


def fit(timings: Timings, start: Floats, stage: Stage) -> Floats:
    """Works on logarithms, so that constants stay positive. Fast schedules weigh most.

    So do products that wait for DRAM, which time far more steadily than those that the card's power limits.
    """
    used = (timings.suites != "held-out") & np.isfinite(timings.us * timings.predict(start))
    problem, us = timings.problem[used], timings.us[used]
    best = timings.best(timings.us)[used]
    weights = (0.25 + (best / us) ** 6) * np.where(timings.is_short[used] & (best > 10), 2, 1)
    suites = np.array([name.split()[1] for name in timings.names])[: problem.max() + 1]
    _, suite, sizes = np.unique(suites, return_inverse=True, return_counts=True)
    stakes = stage.regret * np.sqrt(sizes.max() / np.maximum(sizes[suite], SMALL_SUITE))

    def residuals(moves: Floats) -> Floats:
        predicted = np.where(used, np.maximum(timings.predict(start * np.exp(moves)), 0.1), np.nan)
        errors = np.log(predicted[used] / us)
        odds = (timings.best(predicted) / predicted)[used] ** (1 / stage.doubt)
        regrets = np.bincount(problem, odds * np.log(us / best)) / np.maximum(np.bincount(problem, odds), 1)
        common = np.bincount(problem, errors * weights)[problem] / np.bincount(problem, weights)[problem]
        errors -= FORGIVEN * common
        errors *= weights / np.sqrt(1 + abs(errors) / NOISE)
        return np.concatenate([errors, stakes * regrets / np.sqrt(1 + regrets / BAD_PICK), ANCHOR * moves])

    def cost(moves: Floats) -> float:
        return float(np.square(residuals(moves)).sum())

    found: Floats = np.zeros_like(start)
    if stage.is_smooth:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = least_squares(residuals, found, max_nfev=20, workers=pool.map).x
    else:
        bounds = [(-0.5, 0.5)] * len(start)
        found = minimize(
            cost, found, method="Powell", bounds=bounds, options={"maxfev": 4000, "xtol": 0.02}
        ).x
    return start * np.exp(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the build's libcost_model.so")
    parser.add_argument("--dry-run", action="store_true", help="leave cost.h as it is")
    arguments = parser.parse_args()
    timings, text = Timings(arguments.library), HEADER.read_text()
    start = np.array([float(value) for _, _, value in CONSTANT.findall(text)])
    fitted = start
    for stage in STAGES:
        fitted = fit(timings, fitted, stage)

    print("The pick's time over the best timed, as geometric mean and worst:")
    before, after = timings.losses(start), timings.losses(fitted)
    for suite in before:
        figures = (f"{np.exp(np.log(x).mean()):.3f} {x.max():.2f}" for x in (before[suite], after[suite]))
        print(f"{suite:10} {len(before[suite]):4} problems  {' -> '.join(figures)}")
    if not arguments.dry_run:
        values = iter(fitted)
        HEADER.write_text(CONSTANT.sub(lambda match: f"{match[1]}{next(values):.3g};", text))


if __name__ == "__main__":
    main()
