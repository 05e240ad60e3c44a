"""Writes the history of a run in the order of time, for whoever looks into a failure."""

import itertools
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from scenario.history import NEVER, History, Sample
from scenario.plan import Plan


def summary_of(sample: Sample) -> str:
    if not sample.status:
        return "no appliance answers"
    conditions = [name for name, holds in sample.status["conditions"].items() if holds]
    workers = [f"{worker['pid']} {worker['state']}" for worker in sample.status["workers"]]
    causes = {outcome: counts for outcome, counts in sample.status["causes"].items() if counts}
    return f"health {sample.status['health']['state']} {conditions}, workers {workers}, causes {causes}"


def entries_of(history: History) -> Iterator[tuple[float, str]]:
    for spell in history.spells:
        yield spell.start, f"== {spell.reason} begins"
        yield spell.end, f"== {spell.reason} ends"
    for connection, opened in history.opened.items():
        yield opened, f"opening {connection}"
    for exchange, progress in history.exchanges.items():
        yield progress.began, f"began {exchange}"
        for stage in ("sent", "delivered", "answered"):
            yield getattr(progress, stage), f"{stage} {exchange.token} from {exchange.connection.client_port}"
    for summary, samples in itertools.groupby(history.samples, summary_of):
        yield next(samples).received, summary


def write_timeline(path: Path, plan: Plan, history: History) -> None:
    """The times are those of the wall clock, as in the logs."""
    offset = time.time() - time.monotonic()
    lines = [
        f"{datetime.fromtimestamp(moment + offset):%T.%f} {text}\n"
        for moment, text in sorted(entries_of(history))
        if moment != NEVER
    ]
    path.write_text(f"{plan}\n{''.join(lines)}")
