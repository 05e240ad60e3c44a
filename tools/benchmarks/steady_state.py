"""Gives two sensors the same packets in short turns, once their flows end as fast as they start.

A turn is a number of packets and not a time, so both hold the same flows and see them time out together."""

import mmap
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.report import Bench
from benchmarks.systems import HUGE_PAGES, Ours, Stock, side_by_side
from benchmarks.traffic import LOOP_DRIVER, loop_length
from benchmarks.with_suricata import closed_loop
from harness.appliance import Json, unique_name

PEER = "net_loop1"
# With the stock timeouts, no flow would end for minutes. These outlast the pauses within a flow.
TIMEOUTS = [
    "flow-timeouts.tcp.closed=10",
    "flow-timeouts.tcp.bypassed=20",
    "flow-timeouts.udp.established=20",
]
# Suricata wakes its flow manager once a second, so only a sum of turns has a fair share of that work.
TURNS_IN_A_SAMPLE = 4
TURN_TIMEOUT = 120


@dataclass(frozen=True)
class Traffic:
    name: str
    flows_in_a_loop: int
    loops_in_a_turn: float
    filling_turns: int  # until the first flows have sent their last packet
    settling_seconds: float  # for their timeout, and for the flow manager to find them


# A flow of the edge mix lasts 16 loops, and the first 16 bring half as many packets as later ones.
EDGE = Traffic("edge", 2000, 1 / TURNS_IN_A_SAMPLE, 9 * TURNS_IN_A_SAMPLE, 26)
BULK_TLS = Traffic("bulk-tls", 8, 1, 2, 16)


class TurnFile:
    """The side of net_loop's `turns` that gives them out."""

    ALLOWED, FINISHED, FINISHED_NS = range(3)

    def __init__(self, path: Path) -> None:
        path.write_bytes(bytes(24))
        with path.open("r+b") as file:
            self.words = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")

    def allow(self, packets: int) -> None:
        self.words[self.ALLOWED] += packets

    def wait(self) -> int:
        """Returns when the turn ended, in nanoseconds."""
        deadline = time.monotonic() + TURN_TIMEOUT
        while self.words[self.FINISHED] != self.words[self.ALLOWED]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"a turn took more than {TURN_TIMEOUT} s")
            time.sleep(0.002)
        return self.words[self.FINISHED_NS]


Maker = Callable[[Bench, str], Ours | Stock]  # from the port's device


def our_worker(mode: str = "ids", settings: Sequence[str] = (), lane: str = "on", rule: str = "") -> Maker:
    def make(bench: Bench, device: str) -> Ours:
        all_settings = [*TIMEOUTS, *bench.settings, *settings]
        system = closed_loop(
            bench, bench.rules, device, settings=all_settings, outputs="", suricata={"fast_lane": lane}
        )
        if mode == "ips":
            ports = [{"name": "in", "device": device, "peer": "out"}, {"name": "out", "device": PEER}]
            # The port waits for the worker, whose queue is therefore never empty. "slow" would drop for that.
            system.appliance.configure(mode=mode, port=ports, failure={"overload": "drop"})
        with (system.folder / "bench.rules").open("a") as rules:
            rules.write(rule)
        return system

    return make


def stock_worker(mode: str = "ids", settings: Sequence[str] = ()) -> Maker:
    return lambda bench, device: Stock(
        bench.folder,
        bench.rules,
        "dpdk",
        [*TIMEOUTS, *bench.settings, *settings],
        device=device,
        driver=LOOP_DRIVER[1],
        outputs="",
        environment=[HUGE_PAGES],
        peer=PEER if mode == "ips" else "",
    )


@dataclass
class Side:
    """What one sensor did while it was measured."""

    folder: Path
    rates: list[float] = field(default_factory=list)  # packets a second, in each sample
    memory: list[float] = field(default_factory=list)  # bytes that Suricata has grown by, after each
    ended_share: float = 0  # flows that ended, for each that started
    status: Json = field(default_factory=dict)  # of the appliance, if there is one


class Runner:
    """A sensor that is stopped between its turns."""

    def __init__(self, bench: Bench, traffic: Traffic, make: Maker, stack: ExitStack) -> None:
        path = bench.folder / unique_name("turns")
        self.turns = TurnFile(path)
        self.system = stack.enter_context(make(bench, f"net_loop0,traffic={traffic.name},turns={path}"))
        stack.callback(self.system.signal, signal.SIGKILL)  # flushing the flows would outlast the run
        self.suricata = Path(f"/proc/{self.system.pids[-1]}")
        self.share_the_workers_cpu()
        self.memory_at_start = self.memory()
        self.side = Side(self.system.folder)
        self.system.signal(signal.SIGSTOP)

    def share_the_workers_cpu(self) -> None:
        """The flow manager and the recycler do the work of a flow's end, which is to be paid for."""
        for thread in (self.suricata / "task").iterdir():
            if not (thread / "comm").read_text().startswith("W#"):
                os.sched_setaffinity(int(thread.name), {1})

    def memory(self) -> int:
        lines = (self.suricata / "status").read_text().splitlines()
        return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))

    def ended_flows(self) -> int:
        logs = self.system.folder.rglob("eve.json")
        return sum(log.read_bytes().count(b'"event_type":"flow"') for log in logs)

    def take_turn(self, packets: int) -> float:
        """Returns its seconds."""
        self.turns.allow(packets)
        start = time.monotonic_ns()
        self.system.signal(signal.SIGCONT)
        end = self.turns.wait()
        self.system.signal(signal.SIGSTOP)
        return (end - start) / 1e9

    def read_status(self) -> None:
        if not isinstance(self.system, Ours):
            return
        self.system.signal(signal.SIGCONT)
        self.side.status = self.system.appliance.status()
        self.system.signal(signal.SIGSTOP)
        outcomes = self.side.status["outcomes"]
        handled = sum(outcomes[name] for name in ("inspected_pass", "inspected_drop", "bypassed", "blocked"))
        if handled != self.side.status["received"]:
            raise RuntimeError(f"packets went past the worker: {outcomes}")


def warm_up(bench: Bench, traffic: Traffic, take_turns: Callable[[], object]) -> None:
    for _ in range(traffic.filling_turns):
        take_turns()
    deadline = time.monotonic() + traffic.settling_seconds
    while bench.settles and time.monotonic() < deadline:
        take_turns()


def compare(bench: Bench, traffic: Traffic, ours: Maker, baseline: Maker) -> tuple[Side, Side]:
    packets = round(traffic.loops_in_a_turn * loop_length(traffic.name))
    samples = -(-bench.turns // TURNS_IN_A_SAMPLE)
    started = samples * TURNS_IN_A_SAMPLE * traffic.loops_in_a_turn * traffic.flows_in_a_loop
    with ExitStack() as stack:
        starts = [
            partial(Runner, bench, traffic, make, stack.enter_context(ExitStack()))
            for make in (ours, baseline)
        ]
        runners = side_by_side(bench.folder, starts)

        def take_turns() -> list[float]:
            return [runner.take_turn(packets) for runner in runners]

        warm_up(bench, traffic, take_turns)
        ended = [runner.ended_flows() for runner in runners]
        for _ in range(samples):
            turns = [take_turns() for _ in range(TURNS_IN_A_SAMPLE)]
            for runner, seconds in zip(runners, zip(*turns, strict=True), strict=True):
                runner.side.rates.append(TURNS_IN_A_SAMPLE * packets / sum(seconds))
                runner.side.memory.append(runner.memory() - runner.memory_at_start)
        for runner, before in zip(runners, ended, strict=True):
            runner.side.ended_share = (runner.ended_flows() - before) / started
            runner.read_status()
    return runners[0].side, runners[1].side
