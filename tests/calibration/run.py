"""Simulate the size of every default test and the coverage of every default interval.

    python tests/calibration/run.py [--runs 2000] [--only TEXT] [--jobs 2]

Prints a Markdown table, and exits with 1 if a 5% test rejects more than 7.5% of the time or a 95%
interval covers less than 92%. Data sets that a model refuses, as for separation, are counted apart.
"""

import argparse
import re
import sys
import zlib
from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed
from scenarios import POINTS, flat, studies

import glmsplines as gs
from glmsplines.inference.significance import predictor_test


def name(study):
    clusters = f"{study.clusters}, x {'between' if study.between else 'within'}"
    return [study.model, study.family, str(study.n), clusters if study.clusters else ""]


def covers(table, truth):
    return ((table["conf_low"] <= truth + 1e-9) & (truth - 1e-9 <= table["conf_high"])).to_numpy()


def observe(study, rng, truth):
    """Yield (measure, outcome) for one simulated data set."""
    fit = study.fit(rng, truth)
    monotone = study.model == "GLM, monotone"
    if truth is flat:
        yield "overall", predictor_test(fit._fit, "x", "overall", None).pvalue < 0.05
        if monotone:
            yield "monotonicity", fit.monotonicity_test().pvalue < 0.05
    elif truth is study.truths[0]:
        yield "nonlinear", fit.linearity_test("x").pvalue < 0.05
        yield "other", predictor_test(fit._fit, "z", "overall", None).pvalue < 0.05
    if truth in study.truths:
        key = study.truths.index(truth)
        if study.model != "Cox":
            curve = fit.curve("x", POINTS, at={"z": 0}, scale="link")
            yield ("curve", key), covers(curve, study.intercept + truth(POINTS))
        if monotone and key:
            return
        sides = {"x": POINTS[[0, 1, 5, 6, 3]], "z": [0, 0, 0, 0, 1]}, {"x": 0.0, "z": 0}
        contrast = fit.contrast(*sides, scale="link")
        yield ("contrast", key), covers(contrast, truth(sides[0]["x"]) - truth(0.0))


def measure(study, runs):
    rng = np.random.default_rng(zlib.crc32(" ".join(name(study)).encode()))
    seen, refused = defaultdict(list), 0
    truths = list(dict.fromkeys([*study.truths, flat]))
    for truth in truths:
        done = 0
        while done < runs:
            try:
                found = list(observe(study, rng, truth))
            except (gs.SeparationError, gs.ConvergenceError, gs.DataError, gs.InferenceError):
                refused += 1
                continue
            done += 1
            for key, outcome in found:
                seen[key].append(outcome)
    rates = {key: 100 * np.mean(outcomes, axis=0) for key, outcomes in seen.items()}
    sizes = [rates.get(key, np.nan) for key in ("overall", "nonlinear", "other", "monotonicity")]
    coverages = [
        min((rate.min() for key, rate in rates.items() if key[0] == kind), default=np.nan)
        for kind in ("curve", "contrast")
    ]
    return sizes, coverages, 100 * refused / (refused + runs * len(truths))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    chosen = [s for s in studies() if re.search(arguments.only, " | ".join(name(s)))]
    results = Parallel(arguments.jobs, return_as="generator")(
        delayed(measure)(study, arguments.runs) for study in chosen
    )
    print("| Model | Outcome | Rows | Clusters | Overall | Nonlinear | Other | Monotone ", end="")
    print("| Curve | Contrast | Refused |\n|---|---|--:|---|" + "--:|" * 7)
    faults = 0
    for study, (sizes, coverages, refused) in zip(chosen, results, strict=True):
        bad = [size > 7.5 for size in sizes] + [cover < 92 for cover in coverages] + [False]
        cells = [
            "" if np.isnan(value) else f"{value:.1f}" for value in (*sizes, *coverages, refused)
        ]
        marked = [f"**{cell}**" if fault else cell for cell, fault in zip(cells, bad, strict=True)]
        print("| " + " | ".join([*name(study), *marked]) + " |", flush=True)
        faults += any(bad)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
