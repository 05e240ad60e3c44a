"""Faults and routine work. To add an event, write its class and put it in plan.py's EVENTS.

An event is plain data. Its happen() yields while the event is in force, and traffic runs meanwhile. It
adds a spell for each promise that the settings or the order suspend, and no other.
"""

import os
import shutil
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import ClassVar, Self

from harness.appliance import Json, wait_for
from harness.network import SERVER
from scenario import flood
from scenario.history import NEVER, Spell
from scenario.script import Connection, ScriptWriter, Step
from scenario.sensor import Sensor
from scenario.settings import MODES, Settings

# Health has five seconds. The rest is for a busy machine.
NOTICE_TIME = 10


@dataclass(frozen=True)
class Event(ABC):
    modes: ClassVar[tuple[str, ...]] = MODES
    weight: ClassVar[int] = 2

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls()

    @classmethod
    def suits(cls, settings: Settings) -> bool:
        return settings.mode in cls.modes

    def settings_after(self, settings: Settings) -> Settings:
        return settings

    def traffic_during(self, writer: ScriptWriter) -> list[Step]:
        return writer.during_event()

    def adds_signatures(self) -> bool:
        return False

    @abstractmethod
    def happen(self, sensor: Sensor) -> Iterator[None]: ...


@contextmanager
def meanwhile(work: Callable[[], object]) -> Iterator[None]:
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        yield
        result.result()


def ports_of(flows: list[Json]) -> set[int]:
    return {flow[key] for flow in flows for key in ("src_port", "dest_port")}


# Faults


@dataclass(frozen=True)
class Kill(Event):
    weight = 4
    instance: int

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(chance.randrange(settings.instances))

    def happen(self, sensor: Sensor) -> Iterator[None]:
        settings, pid = sensor.settings, sensor.pid_of(self.instance)
        elsewhere = ports_of(
            [flow for flow in sensor.flows() if flow["instance"] not in (self.instance, None)]
        )
        passes = settings.passes_when_down()
        spell = sensor.begin(
            "a kill", passes=passes, drops=not passes, orphans=settings.fate_of_orphans(), degrades=True
        )
        sensor.history.kills += 1
        os.kill(pid, signal.SIGKILL)
        noticed = sensor.monitor.wait_until(
            lambda sample: sample.status["instances"][self.instance]["pid"] != pid, "the death", NOTICE_TIME
        )
        if settings.instances > 1:
            # The other instance keeps its flows, and takes the new ones.
            spell.covers = lambda connection: (
                connection.client_port not in elsewhere
                and sensor.history.opened.get(connection, NEVER) <= noticed.received
            )

        def recover() -> None:
            spell.end = sensor.monitor.wait_for_workers().received

        with meanwhile(recover):
            yield


@dataclass(frozen=True)
class Freeze(Event):
    """The monitor adds the spell. A pause that the appliance does not take for a freeze excuses nothing."""

    weight = 4
    instance: int
    is_brief: bool

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(chance.randrange(settings.instances), is_brief=chance.random() < 0.15)

    def happen(self, sensor: Sensor) -> Iterator[None]:
        os.kill(pid := sensor.pid_of(self.instance), signal.SIGSTOP)
        try:
            if not self.is_brief:
                sensor.monitor.wait_until(
                    lambda sample: sample.status["conditions"]["worker_frozen"], "the freeze", NOTICE_TIME
                )
            yield
        finally:
            os.kill(pid, signal.SIGCONT)
        sensor.monitor.settle()
        sensor.monitor.wait_for_workers()


@dataclass(frozen=True)
class Flood(Event):
    """The monitor adds the spells of the overload."""

    weight = 4
    kind: str
    spread: str

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(chance.choice(flood.KINDS), chance.choice(flood.SPREADS))

    def traffic_during(self, writer: ScriptWriter) -> list[Step]:
        light = writer.light_flows(40, flood.SECONDS / 2)
        steps = [*writer.during_event(), *light]
        # The queue needs a while to fill.
        return [
            replace(step, delay=step.delay + flood.SECONDS / 2.5) if step.delay else step for step in steps
        ]

    def happen(self, sensor: Sensor) -> Iterator[None]:
        frames = flood.frames_of(self.kind, self.spread)
        spell = sensor.begin(
            "a flood", spares_light_flows=self.spread == "one flow", spares_dns=self.kind == "syn"
        )
        # Bare ACKs look like old connections, whose packets count as lost unless they are picked up.
        spell.degrades = self.kind == "ack" and sensor.settings.fate_of_orphans() != "inspect"
        with meanwhile(lambda: flood.send(sensor.network, frames)):
            yield
        sensor.monitor.settle()
        spell.end = time.monotonic()


@dataclass(frozen=True)
class FullDisk(Event):
    def happen(self, sensor: Sensor) -> Iterator[None]:
        spell = sensor.begin("a full disk", mutes=True, degrades=True)
        filler = sensor.disk / "filler"
        with suppress(OSError):
            filler.write_bytes(bytes(shutil.disk_usage(sensor.disk).total))
        yield
        sensor.monitor.wait_until(
            lambda sample: sample.status["conditions"]["log_disk_full"], "the full disk", NOTICE_TIME
        )
        filler.unlink()
        spell.end = time.monotonic()


# Routine work


@dataclass(frozen=True)
class Restart(Event):
    weight = 4
    is_crash: bool

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(is_crash=chance.random() < 0.3)

    def happen(self, sensor: Sensor) -> Iterator[None]:
        spell = sensor.begin_absence("a restart", drops=sensor.settings.mode != "ids")

        def restart() -> None:
            sensor.end_appliance(self.is_crash)
            spell.end = sensor.start_appliance()

        with meanwhile(restart):
            yield


@dataclass(frozen=True)
class Drain(Event):
    """restart-workers, with a limit that the open connections outlast."""

    weight = 3
    seconds: float

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(chance.choice([0.1, 0.8]))

    def happen(self, sensor: Sensor) -> Iterator[None]:
        old = {instance["pid"] for instance in sensor.monitor.wait_for_workers().status["instances"]}
        instances, start = sensor.settings.instances, time.monotonic()

        def restart_workers() -> None:
            sensor.appliance.ask("restart-workers", "--drain", f"{self.seconds}s")
            end = time.monotonic()
            sensor.monitor.settle()
            samples = [sample for sample in sensor.history.samples if sample.asked > start]
            current = [{each["pid"] for each in sample.status["instances"][:instances]} for sample in samples]
            pairs = list(zip(samples, current, strict=True))
            first_switch = max((sample.asked for sample, pids in pairs if pids <= old), default=start)
            last_switch = min(sample.received for sample, pids in pairs if not pids & old)
            sensor.history.add(
                Spell(
                    "the end of a drain",
                    first_switch + self.seconds,
                    end,
                    covers=lambda connection: sensor.history.opened.get(connection, NEVER) <= last_switch,
                    orphans=sensor.settings.fate_of_orphans(),
                    is_ordered=True,
                )
            )

        with meanwhile(restart_workers):
            yield


@dataclass(frozen=True)
class ReloadRules(Event):
    def adds_signatures(self) -> bool:
        return True

    def happen(self, sensor: Sensor) -> Iterator[None]:
        sensor.write_signatures(with_new_rules=True)
        with meanwhile(lambda: sensor.appliance.ask("reload-rules")):
            yield


@dataclass(frozen=True)
class ReloadConfig(Event):
    """A new number of threads leaves the old processes draining through the later events."""

    threads: int

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(chance.choice([1, 2]))

    def settings_after(self, settings: Settings) -> Settings:
        return replace(settings, threads=self.threads)

    def happen(self, sensor: Sensor) -> Iterator[None]:
        unused_rule = {"action": "bypass", "filter": "net 192.0.2.0/24"}
        sensor.appliance.configure(suricata={"threads": self.threads}, rule=[unused_rule])
        with meanwhile(lambda: sensor.appliance.ask("reload")):
            yield


@dataclass(frozen=True)
class ChangeMode(Event):
    modes = ("inline-ids", "ips")
    weight = 3

    def settings_after(self, settings: Settings) -> Settings:
        return replace(settings, mode="inline-ids" if settings.mode == "ips" else "ips")

    def happen(self, sensor: Sensor) -> Iterator[None]:
        settings = self.settings_after(sensor.settings)
        old = {each["pid"] for each in sensor.monitor.wait_for_workers().status["instances"]}
        sensor.appliance.configure(mode=settings.mode)
        sensor.begin_change(settings)
        spell = sensor.begin(
            "a change of mode", orphans=settings.fate_after_a_gap(), is_ordered=True, degrades=True
        )
        absences = [each.end for each in sensor.history.spells if each.keeps_verdicts]
        if absences and settings.fate_of_orphans() == "drop":
            # A change of mode can pick up only the connections that this appliance has seen.
            unseen = sensor.history.silent_since(max(absences))
            sensor.history.add(
                Spell("a long silence", spell.start, spell.start, covers=unseen.__contains__, orphans="drop")
            )

        def reload() -> None:
            sensor.appliance.ask("reload")
            sensor.monitor.wait_until(
                lambda sample: not old & {each["pid"] for each in sample.status["instances"]},
                "the processes of the old mode to end",
                2 * NOTICE_TIME,
            )
            sensor.end_change()
            spell.end = time.monotonic()

        with meanwhile(reload):
            yield


@dataclass(frozen=True)
class BrokenFile(Event):
    """A rule blocks one server port by a list. Then a file gets a bad line, and the appliance restarts."""

    port: int
    file: str
    is_crash: bool

    @classmethod
    def draw(cls, chance: Random, settings: Settings, ports: list[int]) -> Self:
        return cls(
            chance.choice([*ports, 53]), chance.choice(["sensor.toml", "feed.csv"]), chance.random() < 0.5
        )

    def matches(self, connection: Connection) -> bool:
        return connection.server_port == self.port

    def break_and_restart(self, sensor: Sensor) -> None:
        path = sensor.appliance.folder / self.file
        path.write_text(path.read_text() + "192.0.2.300,broken\n")
        assert sensor.appliance.ctl("reload").returncode == 2
        with contextmanager(Restart(self.is_crash).happen)(sensor):
            pass
        sensor.monitor.wait_until(
            lambda sample: f"{path}:" in " ".join(sample.status["health"]["problems"]),
            "the line",
            NOTICE_TIME,
        )

    def happen(self, sensor: Sensor) -> Iterator[None]:
        appliance, is_ips = sensor.appliance, sensor.settings.mode == "ips"
        earlier_rules = appliance.config.get("rule", [])
        rows = "".join(f"{address},server\n" for address in SERVER.values())
        (appliance.folder / "feed.csv").write_text(f"dst_ip,note\n{rows}")
        appliance.configure(
            rule=[{"action": "block", "filter": f"port {self.port}", "addresses_file": "feed.csv"}]
        )
        # Outside ips the rule is unenforced, and so excuses nothing.
        possible = sensor.begin("a block list", covers=self.matches, drops=is_ips, is_ordered=True)
        appliance.ask("reload")
        certain = sensor.begin("a block list", covers=self.matches, blocks=is_ips)
        broken = sensor.begin("a broken file", degrades=True)
        self.break_and_restart(sensor)
        yield
        certain.end = time.monotonic()
        appliance.configure(rule=earlier_rules)
        appliance.ask("reload")
        possible.end = broken.end = time.monotonic()


def is_open(path: Path, pids: list[int]) -> bool:
    for pid in pids:
        with suppress(OSError):
            if any(descriptor.resolve() == path for descriptor in Path(f"/proc/{pid}/fd").iterdir()):
                return True
    return False


@dataclass(frozen=True)
class RotateLogs(Event):
    """As logrotate does it. Whatever is written to an old file after it has been put away is lost."""

    def happen(self, sensor: Sensor) -> Iterator[None]:
        pids = [each["pid"] for each in sensor.monitor.wait_for_workers().status["instances"]]
        pattern = "eve.json" if sensor.settings.shared_logs else "*/eve.json"
        rotated = [log.rename(log.with_name("eve.json.1")) for log in list(sensor.logs.glob(pattern))]
        if not sensor.settings.shared_logs:
            sensor.appliance.ask("reopen-logs")
        yield
        # Suricata opens the new file when it next has something to log.
        with suppress(TimeoutError):
            wait_for(lambda: not any(is_open(log, pids) for log in rotated), "the new logs", 2)
        sensor.monitor.settle()
        for log in rotated:
            (folder := sensor.archive / f"rotated-{time.monotonic_ns()}").mkdir(parents=True)
            shutil.move(log, folder / "eve.json")
