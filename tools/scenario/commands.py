"""The events that are commands of the operator's. events.py says what an event is."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Self

from harness.network import CLIENT
from scenario.events import Event, Restart, ports_of
from scenario.history import NEVER, Spell
from scenario.messages import sid_of
from scenario.script import Connection, ScriptWriter, Step
from scenario.sensor import Sensor
from scenario.settings import Settings


@dataclass(frozen=True)
class Command(Event):
    """It acts on the flows of one server port."""

    port: int
    is_timed: bool

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(chance.choice([*ports, *ports, 53]), is_timed=chance.random() < 0.5)

    def matches(self, connection: Connection) -> bool:
        return connection.server_port == self.port

    def give(self, sensor: Sensor, command: str, *options: str) -> None:
        sensor.appliance.ask(command, f"port {self.port}", *options)

    def reach(self, sensor: Sensor) -> Callable[[Connection], bool]:
        """Call this once the command has returned. Without a time, it reaches no later flow."""
        last_opening = NEVER if self.is_timed else time.monotonic()
        return lambda connection: (
            self.matches(connection) and sensor.history.opened.get(connection, NEVER) <= last_opening
        )

    def release(self, sensor: Sensor) -> None:
        """It frees the flows that a signature has dropped, and must leave no mark on any other."""
        start = time.monotonic()
        self.give(sensor, "release")
        end = time.monotonic()
        # This spell excuses nothing. It names the release in the report of a fault.
        sensor.history.add(Spell("a release", start, end, self.matches))
        freed = {
            exchange.connection
            for exchange, progress in sensor.history.exchanges.items()
            if exchange.action == "drop" and progress.began <= end and self.matches(exchange.connection)
        }
        sensor.history.add(
            Spell(
                "a release", start, end, freed.__contains__, forgives=True, orphans="inspect", is_ordered=True
            )
        )


@dataclass(frozen=True)
class Block(Command):
    modes = ("ips",)
    crashes: bool = False

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        block = super().draw(chance, settings, ports)
        # The kernel need not keep a timed block on a port.
        may_crash = not block.is_timed or settings.appliance_down is None
        return replace(block, crashes=may_crash and chance.random() < 0.4)

    def happen(self, sensor: Sensor) -> Iterator[None]:
        tracked = ports_of(sensor.flows(self.port))
        possible = sensor.begin("a block", covers=self.matches, drops=True, is_ordered=True)
        self.give(sensor, "block", *(["--for", "1h"] if self.is_timed else []))
        possible.covers = self.reach(sensor)
        certain = sensor.begin(
            "a block",
            covers=lambda each: self.matches(each) and (self.is_timed or each.client_port in tracked),
            blocks=True,
        )
        yield from outlast(sensor, self.crashes)
        certain.end = time.monotonic()
        if self.is_timed:
            self.give(sensor, "unblock")
        else:
            self.release(sensor)
        possible.end = time.monotonic()


@dataclass(frozen=True)
class BlockFile(Event):
    """One of the client's two addresses is in a feed."""

    modes = ("ips",)
    version: int
    ends_whole_file: bool

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(chance.choice([4, 6]), ends_whole_file=chance.random() < 0.5)

    def matches(self, connection: Connection) -> bool:
        return connection.version == self.version

    def happen(self, sensor: Sensor) -> Iterator[None]:
        client, feed = CLIENT[self.version], sensor.appliance.folder / "feed.txt"
        feed.write_text("\n".join([client, *(f"198.18.{n // 256}.{n % 256}" for n in range(3000))]))
        possible = sensor.begin("a block", covers=self.matches, drops=True, is_ordered=True)
        sensor.appliance.ask("block", "--file", feed, "--for", "1h")
        certain = sensor.begin("a block", covers=self.matches, blocks=True)
        yield
        certain.end = time.monotonic()
        sensor.appliance.ask(
            "unblock", *(["--file", str(feed)] if self.ends_whole_file else ["host", client])
        )
        possible.end = time.monotonic()


def outlast(sensor: Sensor, crashes: bool) -> Iterator[None]:
    """The time of an order, with a crash of the appliance in it or without."""
    orders = sensor.appliance.status()["orders_in_force"]
    if crashes:
        yield from Restart(is_crash=True).happen(sensor)
    else:
        yield
    if sensor.appliance.status()["orders_in_force"] != orders:
        raise AssertionError("an order was lost")


@dataclass(frozen=True)
class Allow(Event):
    """For the signature that drops for one place, on one version of IP."""

    modes = ("ips",)
    weight = 4
    place: str
    version: int
    crashes: bool

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        place = chance.choice(["uri", "uri", "header", "sni", "query"])
        return cls(place, chance.choice([4, 6]), crashes=chance.random() < 0.25)

    def traffic_during(self, writer: ScriptWriter) -> list[Step]:
        return [*writer.during_event(), *writer.drops_in(self.place, 6)]

    def matches(self, connection: Connection) -> bool:
        return connection.version == self.version

    def happen(self, sensor: Sensor) -> Iterator[None]:
        subject = (f"host {CLIENT[self.version]}", "--sid", str(sid_of("drop", self.place)))
        possible = sensor.begin("an allowance", covers=self.matches, may_allow=self.place, is_ordered=True)
        sensor.appliance.ask("allow", *subject, "--for", "1h")
        certain = sensor.begin("an allowance", covers=self.matches, allows=self.place)
        freed = {
            exchange.connection
            for exchange, progress in sensor.history.exchanges.items()
            if (exchange.action, exchange.place) == ("drop", self.place)
            and progress.began <= certain.start
            and self.matches(exchange.connection)
        }
        # Each is picked up wherever its sender goes on, which may be in the middle of a request.
        picking_up = Spell("an allowance", possible.start, certain.start, freed.__contains__, is_ordered=True)
        sensor.history.add(replace(picking_up, orphans="inspect"))
        yield from outlast(sensor, self.crashes)
        sensor.monitor.settle()
        certain.end = time.monotonic()
        sensor.appliance.ask("disallow", *subject)
        sensor.monitor.settle()
        possible.end = time.monotonic()


@dataclass(frozen=True)
class Bypass(Command):
    def happen(self, sensor: Sensor) -> Iterator[None]:
        fate = sensor.settings.fate_after_a_gap()
        spell = sensor.begin("a bypass", covers=self.matches, passes=True, orphans=fate, is_ordered=True)
        self.give(sensor, "bypass", *(["--for", "1h"] if self.is_timed else []))
        spell.covers = self.reach(sensor)
        yield
        self.release(sensor)
        spell.end = time.monotonic()


@dataclass(frozen=True)
class Release(Command):
    weight = 3

    def happen(self, sensor: Sensor) -> Iterator[None]:
        if not self.is_timed:
            self.release(sensor)
            yield
            return
        spell = sensor.begin("a timed release", covers=self.matches, forgives=True, is_ordered=True)
        self.give(sensor, "release", "--for", "1s")
        yield
        sensor.monitor.wait_until(
            lambda sample: all(order["action"] != "release" for order in sample.status["orders"]),
            "the order's end",
        )
        sensor.monitor.settle()
        spell.end = time.monotonic()


@dataclass(frozen=True)
class EnforceOff(Event):
    modes = ("ips",)
    is_timed: bool
    crashes: bool

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(is_timed=chance.random() < 0.5, crashes=chance.random() < 0.4)

    def happen(self, sensor: Sensor) -> Iterator[None]:
        spell = sensor.begin("enforce off", forgives=True, degrades=True)
        sensor.appliance.ask("enforce", "off", *(["--for", "1h"] if self.is_timed else []))
        yield from outlast(sensor, self.crashes)
        sensor.appliance.ask("enforce", "on")
        spell.end = time.monotonic()
