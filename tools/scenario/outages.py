"""The events in which the appliance does not carry the wire. events.py says what an event is."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Self

from harness.appliance import wait_for
from scenario.events import NOTICE_TIME, Event
from scenario.sensor import Sensor
from scenario.settings import Settings


@dataclass(frozen=True)
class Absence(Event):
    """The kernel forwards while no appliance runs. Only the two changes of hands may lose a packet."""

    weight = 5
    is_crash: bool

    @classmethod
    def suits(cls, settings: Settings) -> bool:
        return settings.appliance_down == "pass"

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(is_crash=chance.random() < 0.6)

    def happen(self, sensor: Sensor) -> Iterator[None]:
        absence = sensor.begin_absence("no appliance", drops=False)
        leaving = sensor.begin("the appliance's end", drops=True)
        sensor.end_appliance(self.is_crash)
        leaving.end = time.monotonic()
        yield
        sensor.monitor.settle()
        returning = sensor.begin("the appliance's start", drops=True)
        absence.end = returning.end = sensor.start_appliance()


@dataclass(frozen=True)
class FlushRuleset(Absence):
    """A firewall's reload removes the kernel's forwarding, which must be back for the absence after it."""

    weight = 3

    def happen(self, sensor: Sensor) -> Iterator[None]:
        def nft(*words: str) -> str:
            return sensor.network.run(sensor.network.sensor, "nft", *words)

        spell = sensor.begin("a flushed ruleset", degrades=True)
        nft("flush", "ruleset")
        wait_for(lambda: "fwd to" in nft("list", "ruleset"), "the kernel's forwarding", NOTICE_TIME)
        spell.end = time.monotonic()
        yield from super().happen(sensor)


@dataclass(frozen=True)
class WireCut(Absence):
    weight = 3

    def happen(self, sensor: Sensor) -> Iterator[None]:
        absence = sensor.begin_absence("no appliance", drops=True)
        sensor.end_appliance(self.is_crash)
        sensor.network.run(
            sensor.network.sensor, "idslbctl", "--config", sensor.appliance.path, "wire", "cut"
        )
        cut = sensor.begin("a cut wire", blocks=True)
        yield
        cut.end = time.monotonic()
        absence.end = sensor.start_appliance()


@dataclass(frozen=True)
class DrainLinks(Event):
    """With no other path, nothing crosses until the drain has ended, and then all goes on."""

    modes = ("inline-ids", "ips")
    weight = 3
    restarts: bool

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(restarts=chance.random() < 0.5)

    def happen(self, sensor: Sensor) -> Iterator[None]:
        possible = sensor.begin("drained links", drops=True, is_ordered=True, degrades=True)
        sensor.appliance.ask("drain")
        certain = sensor.begin("drained links", blocks=True)
        if self.restarts:
            absence = sensor.begin_absence("a restart", drops=True)
            sensor.end_appliance(by_crash=False)
            absence.end = sensor.start_appliance()
        yield
        certain.end = time.monotonic()
        sensor.appliance.ask("resume")
        sensor.monitor.wait_until(lambda sample: sample.status["health"]["state"] != "failed", "the links")
        possible.end = time.monotonic()
