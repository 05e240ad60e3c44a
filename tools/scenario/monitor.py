"""Samples the status, and adds a spell for each freeze or overload that the counters show.

A busy machine can cause these as well as an event can.
"""

import json
import socket
import threading
import time
from collections.abc import Callable
from typing import Self

from harness.appliance import Appliance, Json, wait_for
from scenario.history import NEVER, OVERLOAD, History, Sample, Spell
from scenario.settings import Settings

INTERVAL = 0.05
PATIENCE = 60
OVERLOAD_CAUSES = ("overload", "shed", "slowed", "opening_limit")


def overloads_in(status: Json) -> int:
    causes = (status["causes"].get(outcome, {}) for outcome in ("missed", "missed_drop"))
    return sum(counts.get(cause, 0) for counts in causes for cause in OVERLOAD_CAUSES)


class Monitor:
    def __init__(self, appliance: Appliance, history: History) -> None:
        self.appliance = appliance
        self.history = history
        self.freezes: list[Spell] = []
        self.problems_logged = 0
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.thread.join()

    def wait_until(
        self, condition: Callable[[Sample], object], what: str, timeout: float = PATIENCE
    ) -> Sample:
        """Looks only at samples that are taken from now on."""
        start, known = time.monotonic(), len(self.history.samples)

        def look() -> list[Sample]:
            fresh = self.history.samples[known:]
            return [
                sample for sample in fresh if sample.asked > start and sample.status and condition(sample)
            ]

        return wait_for(look, what, timeout)[0]

    def wait_for_workers(self) -> Sample:
        return self.wait_until(lambda sample: sample.states == {"ready"}, "all workers to be ready")

    def settle(self) -> None:
        start = time.monotonic()
        wait_for(lambda: self.history.settled_after(start) != NEVER, "the packets in flight", PATIENCE)

    def _watch(self) -> None:
        while not self.stopping.wait(INTERVAL):
            asked = time.monotonic()
            status = self._ask_for_status()
            logged_before, self.problems_logged = (
                self.problems_logged,
                self.appliance.stderr().count("degraded: "),
            )
            sample = Sample(asked, time.monotonic(), status, self.problems_logged > logged_before)
            if self.history.samples and status:
                self._compare(self.history.samples[-1], sample)
            self.history.samples.append(sample)

    def _ask_for_status(self) -> Json:
        """Running idslbctl this often would cost more than all the rest of a scenario."""
        try:
            with socket.socket(socket.AF_UNIX) as control, control.makefile("rb") as answer:
                control.settimeout(PATIENCE)
                control.connect(f"/run/dpdk-ids-lb/{self.appliance.name}/control.sock")
                control.sendall(b'{"command": "status"}\n')
                status: Json = json.load(answer)
        except (OSError, ValueError):
            return {}
        return {} if "error" in status else status

    def _compare(self, before: Sample, now: Sample) -> None:
        if now.states == {"ready"}:
            while self.freezes:
                self.freezes.pop().end = now.received
        is_same_process = before.status.get("pid") == now.status["pid"]

        def grew(count: Callable[[Json], int]) -> bool:
            return count(now.status) > (count(before.status) if is_same_process else 0)

        for settings in self.history.settings_in(before.asked, now.received):
            if grew(lambda status: status["events"]["freezes"]):
                self._note_freeze(before, now, settings)
            if grew(overloads_in):
                self._note_loss(OVERLOAD, before, now, settings, passes=settings.passes_when_overloaded())
            if grew(lambda status: status["losses"]["nic"] + status["losses"]["tx"]):
                self._note_loss("a loss at a port", before, now, settings, passes=settings.mode == "ids")

    def _note_freeze(self, before: Sample, now: Sample, settings: Settings) -> None:
        passes = settings.passes_when_down()
        # The other workers take the new flows.
        last_opening = now.received if "ready" in now.states else NEVER
        spell = Spell(
            "a freeze",
            before.asked,
            covers=lambda connection: self.history.opened.get(connection, NEVER) <= last_opening,
            passes=passes,
            drops=not passes,
            orphans=settings.fate_of_orphans() if passes else None,
            degrades=True,
        )
        if now.states == {"ready"}:
            spell.end = now.received
        else:
            self.freezes.append(spell)
        self.history.add(spell)

    def _note_loss(self, reason: str, before: Sample, now: Sample, settings: Settings, passes: bool) -> None:
        spell = Spell(reason, before.asked, now.received, passes=passes, degrades=True)
        # An ips drops the excess of SYNs even where it passes the rest.
        spell.drops = settings.mode == "ips" or not passes
        spell.orphans = settings.fate_after_a_gap() if passes else None
        self.history.add(spell)
