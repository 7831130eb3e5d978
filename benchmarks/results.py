"""Benchmark results, and their output next to their goals."""

import math
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class BenchmarkResult:
    name: str
    value: float  # NaN if the benchmark could not run; `note` then gives the reason.
    unit: str
    goal: float | None = None
    goal_is_maximum: bool = False
    note: str = ""

    @property
    def is_measured(self) -> bool:
        return not math.isnan(self.value)

    @property
    def meets_goal(self) -> bool:
        if self.goal is None:
            return True
        return self.value <= self.goal if self.goal_is_maximum else self.value >= self.goal


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_results(title: str, results: list[BenchmarkResult]) -> None:
    print(f"\n{title}")
    width = max(len(result.name) for result in results)
    for result in results:
        goal = verdict = ""
        if result.goal is not None:
            goal = f"goal {'<=' if result.goal_is_maximum else '>='} {format_number(result.goal)}"
            verdict = "" if not result.is_measured else "met" if result.meets_goal else "MISSED"
        value_text = format_number(result.value) if result.is_measured else "not run"
        value = f"{value_text:>10} {result.unit:<8}"
        print(f"  {result.name:<{width}} {value} {goal:<16} {verdict:<6} {result.note}".rstrip())
    sys.stdout.flush()
