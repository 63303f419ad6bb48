"""Measure how time and memory grow, each size in a fresh process, and print a Markdown table.

    python tests/benchmarks/scale.py

Memory is the peak that the work adds to the data, as Python's allocator sees it in a second run.
"""

import multiprocessing
import tracemalloc

from simulated import WIDE, data
from timing import seconds

import glmsplines as gs

WORK = {
    "logistic": lambda d: gs.glm(f"y ~ {WIDE}", d, "binomial").fit(),
    "Cox, continuous times, clusters": lambda d: gs.phreg(f"time ~ {WIDE}", d, "status").fit("id"),
    "GEE, exchangeable": lambda d: gs.gee(
        f"y ~ {WIDE}", "id", d, family="binomial", cov_struct="exchangeable"
    ).fit(),
    "mixed": lambda d: gs.mixedlm(f"z ~ {WIDE}", d, groups="id").fit(),
    "200 resamples": lambda d: WORK["logistic"](d).bootstrap(200, rng=0),
    "2,000 resamples": lambda d: WORK["logistic"](d).bootstrap(2000, rng=0),
}


def measure(name, rows):
    WORK[name](data(1000))
    frame = data(rows)
    taken = seconds(lambda: WORK[name](frame))
    tracemalloc.start()
    WORK[name](frame)
    return taken, tracemalloc.get_traced_memory()[1]


def main():
    print(
        "| Work | Rows | Seconds | Memory, MB | Memory over the design's |\n|---|--:|--:|--:|--:|"
    )
    for name in WORK:
        for rows in (20_000,) if "resamples" in name else (10**5, 10**6, 10**7):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                taken, peak = pool.apply(measure, (name, rows))
            cells = f"{rows:,} | {taken:.3g} | {peak / 1e6:,.0f} | {peak / (rows * 19 * 8):.1f}"
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
