"""Checks that both sides of a comparison found the attacks that are planted in the edge mix."""

from collections.abc import Set
from pathlib import Path

from harness.appliance import Json, read_eve
from harness.rules import EDGE_ATTACKS


def with_alerts(row: Json, ours: Path, baseline: Path, expected: Set[int] = EDGE_ATTACKS) -> Json:
    """Each has one worker and had the same packets, though one may have got further."""
    first, second = (
        [
            (each["alert"]["signature_id"], each["src_ip"], each["src_port"], each["dest_ip"])
            for each in read_eve(folder, "alert")
            if each["alert"]["signature_id"] in EDGE_ATTACKS
        ]
        for folder in (ours, baseline)
    )
    count = min(len(first), len(second))
    if first[:count] != second[:count] or not {alert[0] for alert in first[:count]} >= expected:
        raise RuntimeError(f"the planted attacks did not alert alike: {len(first)} against {len(second)}")
    return row | {"attacks that alerted alike": count}
