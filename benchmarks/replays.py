"""Times `allot simulate` on real job logs, which are not part of this project.

ALLOT_JOB_LOGS names a directory with KTH-SP2.swf, and ITP's cluster01.csv to cluster10.csv.
"""

import json
import math
import os
import subprocess
import time
from pathlib import Path
from statistics import median

from results import BenchmarkResult

ROUND_COUNT = 5
ITP_CLUSTER = {"agents": [{"id": f"n{index}", "resources": "gpus:8"} for index in range(160)]}


def measure_replay(
    name: str, goal: float, allot: Path, pattern: str, *options: str
) -> BenchmarkResult:
    directory = os.environ.get("ALLOT_JOB_LOGS")
    logs = sorted(Path(directory).glob(pattern)) if directory else []
    if not logs:
        return BenchmarkResult(name, math.nan, "s", goal, True, f"needs $ALLOT_JOB_LOGS/{pattern}")
    times = []
    for _ in range(ROUND_COUNT):
        start_time = time.monotonic()
        process = subprocess.run(
            [allot, "simulate", *logs, *options, "-o", "json"],
            input=json.dumps(ITP_CLUSTER),
            capture_output=True,
            text=True,
            check=True,
        )
        times.append(time.monotonic() - start_time)
    report = json.loads(process.stdout)
    note = f"{report['jobs']:,} jobs, mean wait {report['meanWaitSeconds']:,.0f} s"
    return BenchmarkResult(name, median(times), "s", goal, True, note)


def collect_results(bin_directory: Path) -> list[BenchmarkResult]:
    allot = bin_directory / "allot"
    return [
        measure_replay("KTH", 0.5, allot, "KTH-SP2.swf"),
        measure_replay(
            "KTH, shortest first", 0.5, allot, "KTH-SP2.swf", "--backfill-order", "shortest"
        ),
        measure_replay("ITP on 160 machines", 2, allot, "cluster*.csv", "--file", "-"),
    ]
