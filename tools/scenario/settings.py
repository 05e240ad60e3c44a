"""The settings that a scenario runs under, and what docs/failure.md says that they mean."""

from dataclasses import dataclass, replace
from random import Random
from typing import Self

from harness.appliance import Json

MODES = ("ids", "inline-ids", "ips")


@dataclass(frozen=True)
class Settings:
    """None leaves a key out of sensor.toml, so that its default is tested."""

    mode: str
    worker_down: str | None = None
    overload: str | None = None
    existing_connections: str | None = None
    freeze_timeout: str | None = None
    appliance_down: str | None = None
    adopt_window: str | None = None
    ring_size: int | None = None
    instances: int = 1
    threads: int = 1
    shared_logs: bool = False
    offloads: bool = True

    @classmethod
    def draw(cls, chance: Random) -> Self:
        def now_and_then[T](*values: T) -> T | None:
            return chance.choice(values) if chance.random() < 0.35 else None

        mode = chance.choice([*MODES, "ips"])
        instances, threads = chance.choice([(1, 1), (1, 1), (1, 2), (1, 2), (2, 1)])
        settings = cls(
            mode=mode,
            # An inline-ids may become an ips, which requires this key.
            worker_down=None if mode == "ids" else chance.choice(["pass", "pass", "drop"]),
            overload=now_and_then("slow", "pass", "drop"),
            existing_connections=now_and_then("inspect", "pass", "drop", "reset"),
            freeze_timeout=now_and_then("400ms"),
            ring_size=now_and_then(512),
            instances=instances,
            threads=threads,
            shared_logs=chance.random() < 0.5,
            offloads=chance.random() < 0.5,
        )
        if settings.worker_down == "pass":
            settings = replace(settings, appliance_down=chance.choice([None, "pass", "pass"]))
        if mode != "ids" and replace(settings, mode="ips").fate_of_orphans() != "drop":
            settings = replace(settings, adopt_window=now_and_then("always"))
        return settings

    def failure_table(self) -> Json:
        keys = (
            "worker_down",
            "overload",
            "existing_connections",
            "freeze_timeout",
            "appliance_down",
            "adopt_window",
        )
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}

    def passes_when_down(self) -> bool:
        return self.mode != "ips" or self.worker_down == "pass"

    def passes_when_overloaded(self) -> bool:
        return self.mode != "ips" or self.overload == "pass"

    def fate_of_orphans(self) -> str:
        """One of "inspect", "pass" and "drop". To the traffic, a reset is a drop."""
        if self.existing_connections in ("inspect", "pass"):
            return self.existing_connections
        if self.mode != "ips":
            return "inspect"
        return "inspect" if self.existing_connections is None and self.worker_down == "pass" else "drop"

    def fate_after_a_gap(self) -> str:
        """Of a connection that an overload, a bypass or a change of mode has kept from its worker."""
        return "inspect" if self.mode == "ips" else self.fate_of_orphans()
