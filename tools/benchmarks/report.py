"""Turns interleaved measurements into rows."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.appliance import Json

Measure = Callable[[], float]


@dataclass(eq=False)
class Bench:
    folder: Path
    rounds: int
    seconds: float
    rules: Path | None  # the full rule set
    turns: int  # of each side, in a steady state
    settles: bool  # waits for that state
    settings: Sequence[str]  # of Suricata, for both sides of the fast lane's rows
    trial_settings: Sequence[str]  # to be compared with their absence

    def interleave(self, **measures: Measure) -> dict[str, list[float]]:
        """They take turns, so that a noisy minute hits all alike."""
        rounds = [{name: measure() for name, measure in measures.items()} for _ in range(self.rounds)]
        return {name: [each[name] for each in rounds] for name in measures}

    def compare(
        self, name: str, ours: Measure, baseline_name: str, baseline: Measure, target: float | None = None
    ) -> Json:
        values = self.interleave(baseline=baseline, ours=ours)
        return ratio_row(name, values["ours"], baseline_name, values["baseline"], target)


def ratio_row(
    name: str,
    ours: Sequence[float],
    baseline_name: str,
    baseline: Sequence[float],
    target: float | None = None,
    unit: str = "Mpps",
) -> Json:
    """Each round gives one ratio. `unit` names a million of what was measured."""
    ratios = [value / base for value, base in zip(ours, baseline, strict=True)]
    return {
        "name": name,
        "value": round(statistics.median(ours) / 1e6, 3),
        "unit": unit,
        "baseline": baseline_name,
        "baseline_value": round(statistics.median(baseline) / 1e6, 3),
        "ratio": round(statistics.median(ratios), 3),
        "spread": [round(min(ratios), 3), round(max(ratios), 3)],
        "target": target,
    }


def summarise(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.4g} ({min(values):.4g} to {max(values):.4g})"


def describe(row: Json) -> str:
    if "ratio" not in row:
        return f"{row['name']}: " + ", ".join(f"{key} {value}" for key, value in row.items() if key != "name")
    low, high = row["spread"]
    text = f"{row['name']}: {row['ratio']:.2f} of {row['baseline']} ({low:.2f} to {high:.2f}; "
    text += f"{row['value']} against {row['baseline_value']} {row['unit']})"
    text += "".join(f"; {value} {key}" for key, value in row.items() if " " in key)
    if "limit" in row:
        return f"{text}; limit {row['limit']} {'met' if row['ratio'] <= row['limit'] else 'MISSED'}"
    if row["target"] is None:
        return text
    return f"{text}; target {row['target']} {'met' if row['ratio'] >= row['target'] else 'MISSED'}"
