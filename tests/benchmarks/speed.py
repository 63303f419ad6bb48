"""Time each workload beside its peers in one run, and print the ratios as a Markdown table.

    python tests/benchmarks/speed.py [--only REGEX]

Python peers are used if installed (the ``peers`` extra), and R's if Rscript is on the PATH.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

from workloads import data, workloads

R_TIMER = """
suppressMessages({{ library(rms); library(survival) }})
d <- read.csv("{path}", stringsAsFactors = TRUE)
dd <- datadist(d[c("a", "b", "c", "d", "f", "g")]); options(datadist = "dd")
work <- quote({{ {code} }})
once <- function() {{
  start <- Sys.time(); capture.output(invisible(eval(work, globalenv())))
  as.numeric(Sys.time() - start, units = "secs")
}}
times <- once()
while (length(times) < 2 || (sum(times[-1]) < 1 && length(times) < 10)) times <- c(times, once())
cat(min(times))
"""


def seconds(call, frame):
    """The best of at least two runs, and of up to ten within a second."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < 1 and len(times) < 10):
        start = time.perf_counter()
        call(frame)
        times.append(time.perf_counter() - start)
    before = seconds(call.subtract, frame) if hasattr(call, "subtract") else 0
    return (min(times) - before) * getattr(call, "scale", 1) + before


def r_seconds(code, frame, folder):
    path = Path(folder, f"{len(frame)}.csv")
    if not path.exists():
        frame.to_csv(path, index=False)
    script = Path(folder, "timer.R")
    script.write_text(R_TIMER.format(path=path.as_posix(), code=code))
    return float(subprocess.run(["Rscript", script], capture_output=True, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the workloads to run")
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    print("| Work | Rows | Seconds | Fastest peer | Seconds | Ratio | Target |")
    print("|---|--:|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for work in (work for work in workloads() if re.search(only, work.name)):
            frame = data(work.rows, work.text) if work.rows else None
            ours = seconds(work.ours, frame)
            peers = {name: seconds(call, frame) for name, call in work.peers.items()}
            if shutil.which("Rscript"):
                peers |= {name: r_seconds(code, frame, folder) for name, code in work.r.items()}
            cells = [
                work.name,
                f"{work.rows:,}" if work.rows else "",
                f"{ours:.3g}",
                "",
                "",
                "",
                "",
            ]
            if peers:
                best = min(peers, key=peers.get)
                ratio = f"{peers[best] / ours:.1f}"
                ratio = ratio if peers[best] / ours >= work.target else f"**{ratio}**"
                cells[3:] = best, f"{peers[best]:.3g}", ratio, str(work.target)
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
