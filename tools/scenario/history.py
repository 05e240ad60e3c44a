"""What happened in a run. All times are from time.monotonic(), and NEVER stands for "not yet"."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.appliance import Json
from scenario.script import Connection, Exchange
from scenario.settings import Settings

NEVER = math.inf
OVERLOAD = "an overload"


@dataclass
class Progress:
    """How far an exchange has come."""

    began: float = NEVER
    sent: float = NEVER
    delivered: float = NEVER  # The server has the whole request.
    answered: float = NEVER  # The client has the whole answer.
    is_garbled: bool = False


@dataclass(frozen=True)
class Sample:
    """The appliance's status at some moment between two times. It is empty if no appliance ran."""

    asked: float
    received: float
    status: Json
    logged_a_problem: bool = False

    @property
    def is_ok(self) -> bool:
        return bool(self.status) and self.status["health"]["state"] == "ok"

    @property
    def states(self) -> set[str]:
        """Of the workers that take new flows, or should."""
        return {worker["state"] for worker in self.status.get("workers", [])} - {"draining", "leaving"}


@dataclass
class Spell:
    """A time in which a setting or an order changes what the sensor promises. The judge knows no more
    about an event than its spells say."""

    reason: str
    start: float
    end: float = NEVER
    covers: Callable[[Connection], bool] = lambda _: True
    passes: bool = False  # Packets may pass uninspected.
    forgives: bool = False  # Packets are inspected, but pass whatever the verdict.
    may_allow: str | None = None  # The signature that drops for this place may only alert.
    allows: str | None = None  # It must only alert.
    mutes: bool = False  # Alerts cannot be written.
    drops: bool = False  # Harmless packets may be dropped.
    blocks: bool = False  # Every packet must be dropped.
    orphans: str | None = None  # The fate of the TCP connections that are open, if their worker loses them.
    spares_light_flows: bool = False  # The flows of a flood must suffer first.
    spares_dns: bool = False  # The same, but only for harmless DNS.
    is_ordered: bool = False  # The operator asked for it, so health need not tell.
    keeps_verdicts: bool = False  # Even so, what was dropped before it must not pass.
    degrades: bool = False  # Health may be other than ok.

    def overlaps(self, start: float, end: float) -> bool:
        return self.start <= end and start <= self.end


@dataclass
class History:
    settings: list[tuple[float, float, Settings]]  # From the earliest time of each to its latest.
    samples: list[Sample] = field(default_factory=list)
    spells: list[Spell] = field(default_factory=list)
    opened: dict[Connection, float] = field(default_factory=dict)
    exchanges: dict[Exchange, Progress] = field(default_factory=dict)
    kills: int = 0

    def add(self, spell: Spell) -> Spell:
        self.spells.append(spell)
        return spell

    def settings_in(self, start: float, end: float) -> list[Settings]:
        return [settings for first, last, settings in self.settings if first <= end and start <= last]

    def modes_in(self, start: float, end: float) -> set[str]:
        return {settings.mode for settings in self.settings_in(start, end)}

    def settled_after(self, time: float) -> float:
        """When all that had been sent by then was known to have its outcome."""
        # The first status may come before the appliance has read the packets from its ports.
        first = bisect.bisect(self.samples, time, key=lambda sample: sample.asked) + 1
        quiet = (sample for sample in self.samples[first:] if not sample.status.get("in_flight"))
        return next((sample.received for sample in quiet), NEVER)

    def silent_since(self, time: float) -> set[Connection]:
        """The connections that were open by then, and have had no whole exchange since."""
        heard = {
            exchange.connection
            for exchange, progress in self.exchanges.copy().items()  # the traffic's thread adds to it
            if time <= progress.began and progress.answered != NEVER
        }
        return {connection for connection, opened in self.opened.copy().items() if opened <= time} - heard

    def others_on_its_connection(self, exchange: Exchange) -> list[Exchange]:
        connection = exchange.connection
        return [each for each in self.exchanges if each.connection is connection and each is not exchange]
