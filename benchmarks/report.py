"""Runs the benchmarks, and prints each result next to its goal and the baseline.

Usage: report.py BIN_DIR [--only core|cliffs|service|jobs|replays] [--chart FILE.svg]
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
import subprocess
from pathlib import Path
from typing import Any

import jobs
import replays
from results import BenchmarkResult, format_number, print_results

Run = dict[str, Any]

# Baseline: the Mesos allocator at commit c1b42f79. BASELINE_CALIBRATION_MS is the time of the
# `yardstick` calibration benchmark on the same machine.
BASELINE_CALIBRATION_MS = 76.0
BASELINE_PEAK_MB = 6020
# Maps a benchmark name to (Mesos time in milliseconds, target speedup).
BASELINE = {
    "reserve/200": (8.2, 1_500),
    "reserve/800": (64.0, 10_000),
    "reserve/6400": (3_839.0, 600_000),
    "add_agents/100": (1_964.0, 75),
    "add_agents/1000": (16_097.0, 750),
    "cycle/100": (643.0, 75),
    "cycle/1000": (1_292.0, 150),
    "decline/100": (1_016.0, 120),
    "second_cycle/100": (845.0, 90),
    "sort/1000": (0.145, 5),
    "all_filtered": (975.0, 500),
    "quota_cycle": (17_336.0, 3_500),
    "quota_idle": (18_173.0, 200_000),
}


def run_json_command(command: list[str | Path], key: str) -> list[Run]:
    """Runs `command`, and returns the list under `key` in its JSON output."""
    return list(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)[key])


def run_benchmarks(bin_directory: Path, pattern: str, repetitions: int) -> dict[str, list[Run]]:
    """Runs the benchmarks that match `pattern`, and returns their runs keyed by name."""
    output = run_json_command(
        [
            bin_directory / "allot_benchmarks",
            f"--benchmark_filter={pattern}",
            f"--benchmark_repetitions={repetitions}",
            "--benchmark_min_time=0.02",
            "--benchmark_enable_random_interleaving",
            "--benchmark_format=json",
        ],
        "benchmarks",
    )
    runs: dict[str, list[Run]] = {}
    for run in output:
        if run["run_type"] == "iteration":
            runs.setdefault(run["name"].partition("/iterations:")[0], []).append(run)
    return runs


def compute_median(runs: list[Run], field: str = "real_time") -> float:
    return float(statistics.median(run[field] for run in runs))


def measure_speedups(bin_directory: Path) -> tuple[list[BenchmarkResult], dict[str, float]]:
    """Returns the speedups over the baseline, and each benchmark's median time in milliseconds."""
    runs = run_benchmarks(bin_directory, f"^(yardstick|{'|'.join(BASELINE)})$", 15)
    calibration_times = [run["real_time"] for run in runs["yardstick"]]
    calibration_ms = statistics.median(
        min(calibration_times[start : start + 5]) for start in (0, 5, 10)
    )
    times = {name: compute_median(runs[name]) for name in BASELINE}
    results = [
        BenchmarkResult(
            "yardstick", calibration_ms, "ms", note=f"Mesos's: {BASELINE_CALIBRATION_MS:g} ms"
        )
    ]
    for name, (baseline, goal) in BASELINE.items():
        speedup = (baseline / BASELINE_CALIBRATION_MS) / (times[name] / calibration_ms)
        best = min(run["real_time"] for run in runs[name])
        note = (
            f"{format_number(times[name])} ms, at best {format_number(best)}; "
            f"Mesos {format_number(baseline)} ms"
        )
        results.append(BenchmarkResult(name, speedup, "x", goal, note=note))
    return results, times


def measure_growth(bin_directory: Path, times: dict[str, float]) -> list[BenchmarkResult]:
    peak_mb = compute_median(run_benchmarks(bin_directory, "^memory/", 1)["memory/1000"], "peak_mb")
    runs = run_benchmarks(bin_directory, "^(scale|demands)/", 5)
    small, large = runs["scale/10000"], runs["scale/100000"]
    memory_ratio = compute_median(large, "bytes_per_agent") / compute_median(
        small, "bytes_per_agent"
    )
    offer_time_ratio = compute_median(large) / compute_median(small) / 10
    reserve_ratio = times["reserve/6400"] / times["reserve/200"]
    return [
        BenchmarkResult("reserve/6400 over reserve/200", reserve_ratio, "x", 2, True),
        BenchmarkResult("peak memory", peak_mb, "MB", 60, True, f"Mesos {BASELINE_PEAK_MB:,} MB"),
        BenchmarkResult("time per offer, 10x the agents", offer_time_ratio, "x", 1.5, True),
        BenchmarkResult("memory per agent, 10x the agents", memory_ratio, "x", 1.5, True),
        BenchmarkResult(
            "demands/drf",
            compute_median(runs["demands/drf"], "items_per_second"),
            "units/s",
            300_000,
        ),
        BenchmarkResult(
            "demands/hdrf",
            compute_median(runs["demands/hdrf"], "items_per_second"),
            "units/s",
            150_000,
        ),
        BenchmarkResult(
            "demands/busy",
            compute_median(runs["demands/busy"], "items_per_second"),
            "units/s",
            100_000,
        ),
    ]


def measure_waiting_demands(bin_directory: Path) -> list[BenchmarkResult]:
    runs = run_benchmarks(bin_directory, "^(release|notices)/", 5)
    small_ms, large_ms = (
        compute_median(runs["release/mixed/1000"]),
        compute_median(runs["release/mixed/100000"]),
    )
    note = f"{format_number(small_ms)} to {format_number(large_ms)} ms"
    return [
        BenchmarkResult("release/mixed, 100x the demands", large_ms / small_ms, "x", 2, True, note),
        BenchmarkResult("release/gangs", compute_median(runs["release/gangs"]), "ms", 2, True),
        BenchmarkResult("release/limit", compute_median(runs["release/limit"]), "ms", 2, True),
        BenchmarkResult("release/planned/1000", compute_median(runs["release/planned/1000"]), "ms"),
        BenchmarkResult(
            "release/planned/100000", compute_median(runs["release/planned/100000"]), "ms"
        ),
        BenchmarkResult("notices/10000", compute_median(runs["notices/10000"]), "ms", 200, True),
    ]


def measure_scaling(bin_directory: Path) -> list[BenchmarkResult]:
    """Returns each scenario's slowdown factor at ten times its base size."""
    runs = sorted(run_benchmarks(bin_directory, "^cliff/", 3).items())
    results = []
    for (name, small), (_, large) in zip(runs[::2], runs[1::2], strict=True):
        note = "; ".join(
            f"{format_number(compute_median(small, field))} to "
            f"{format_number(compute_median(large, field))} {unit}"
            for field, unit in (("real_time", "ms"), ("heap_mb", "MB"))
        )
        results.append(
            BenchmarkResult(name, compute_median(large) / compute_median(small), "x", note=note)
        )
    return results


def measure_service(bin_directory: Path) -> list[BenchmarkResult]:
    return [
        BenchmarkResult(
            f"{result['scenario']}: {result['name']}",
            result["value"],
            result["unit"],
            result.get("goal"),
            result.get("bound") == "at_most",
        )
        for result in run_json_command([bin_directory / "allot_load", "--json"], "figures")
    ]


def render_chart(results: list[BenchmarkResult]) -> str:
    """Returns an SVG bar chart of the speedups on a log scale, with a tick at each goal."""
    left, decade_width, row_height, decade_count = 130, 90, 24, 6
    width = left + decade_width * decade_count + 80
    bottom = 30 + row_height * len(results)

    def to_x_coordinate(speedup: float) -> float:
        return round(left + decade_width * math.log10(speedup), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" '
        f'height="{bottom + 24}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="16">Speed-up over the Mesos allocator; a tick marks the goal</text>',
    ]
    for power in range(decade_count + 1):
        x = to_x_coordinate(10**power)
        parts.append(f'<path d="M{x} 26V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**power:,}x</text>')
    for index, result in enumerate(results):
        y, end, goal = (
            30 + row_height * index,
            to_x_coordinate(result.value),
            to_x_coordinate(result.goal or 1),
        )
        color = "#2f6fb3" if result.meets_goal else "#d9822b"
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{result.name}</text>',
            f'<path d="M{left} {y + 9}H{end}" stroke="{color}" stroke-width="16"/>',
            f'<path d="M{goal} {y - 1}v20" stroke="black" stroke-width="2"/>',
            f'<text x="{max(end, goal) + 6}" y="{y + 13}">{format_number(result.value)}x</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin_directory", type=Path)
    parser.add_argument("--only", choices=["core", "cliffs", "service", "jobs", "replays"])
    parser.add_argument("--chart", type=Path, help="write the speedup chart to this SVG file")
    arguments = parser.parse_args()

    all_results: list[BenchmarkResult] = []

    def print_section(title: str, results: list[BenchmarkResult]) -> None:
        print_results(title, results)
        all_results.extend(results)

    if arguments.only in (None, "core"):
        results, times = measure_speedups(arguments.bin_directory)
        print_section("Speed-up over the Mesos allocator's recorded times, scaled", results)
        print_section("Memory, growth and demands", measure_growth(arguments.bin_directory, times))
        print_section("Waiting work", measure_waiting_demands(arguments.bin_directory))
        if arguments.chart:
            arguments.chart.write_text(render_chart(results[1:]))
    if arguments.only in (None, "cliffs"):
        print_section("Time at ten times the size", measure_scaling(arguments.bin_directory))
    if arguments.only in (None, "service"):
        print_section("The service", measure_service(arguments.bin_directory))
    if arguments.only in (None, "jobs"):
        print_section(jobs.TITLE, jobs.collect_results(arguments.bin_directory.resolve()))
    if arguments.only in (None, "replays"):
        print_section("Replays of real job logs", replays.collect_results(arguments.bin_directory))

    goals = [result for result in all_results if result.goal is not None and result.is_measured]
    print(f"\n{sum(result.meets_goal for result in goals)} of {len(goals)} goals met")


if __name__ == "__main__":
    main()
