"""Turns interleaved measurements into rows."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.appliance import Json


@dataclass
class Bench:
    folder: Path
    rounds: int
    seconds: float

    def compare(
        self,
        name: str,
        ours: Callable[[], float],
        baseline_name: str,
        baseline: Callable[[], float],
        target: float | None = None,
    ) -> Json:
        """The two take turns, and each round gives one ratio."""
        pairs = [(baseline(), ours()) for _ in range(self.rounds)]
        ratios = [rate / base for base, rate in pairs]
        return {
            "name": name,
            "mpps": round(statistics.median(rate for _, rate in pairs) / 1e6, 2),
            "baseline": baseline_name,
            "baseline_mpps": round(statistics.median(base for base, _ in pairs) / 1e6, 2),
            "ratio": round(statistics.median(ratios), 3),
            "spread": [round(min(ratios), 3), round(max(ratios), 3)],
            "target": target,
        }


def describe(row: Json) -> str:
    if "ratio" not in row:
        return f"{row['name']}: " + ", ".join(f"{key} {value}" for key, value in row.items() if key != "name")
    low, high = row["spread"]
    text = f"{row['name']}: {row['ratio']:.2f} of {row['baseline']} ({low:.2f} to {high:.2f}; "
    text += f"{row['mpps']} against {row['baseline_mpps']} Mpps)"
    if row["target"] is None:
        return text
    return f"{text}; target {row['target']} {'met' if row['ratio'] >= row['target'] else 'MISSED'}"
