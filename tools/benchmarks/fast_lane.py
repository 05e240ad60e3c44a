"""The fast lane beside Suricata alone: the stock yaml with all its outputs, no shunting and no bypass."""

import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.forwarders import rate_of
from benchmarks.report import Bench, ratio_row
from benchmarks.systems import STOCK_YAML, Ours, Stock, System, suricata_arguments
from benchmarks.traffic import LOOP_DRIVER, generate, loop_length
from benchmarks.trials import trial
from benchmarks.with_suricata import closed_loop, per_cpu_second, take_turns, ticking_rate
from harness.appliance import Appliance, Json, read_eve, unique_name, wait_for
from harness.rules import EDGE_ATTACKS

# Flows pile up for 16 loops, which bring half as many packets as later ones.
WARM_UP_LOOPS = {"edge": 8.5, "bulk-tls": 1.5}
WARM_UP_TURNS = 8
BUSY_SHARE = 0.6  # so that neither loses a packet when the host pauses it
HUGE_PAGES = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"  # as the appliance sets it
# The lane does not know xbits, and this signature fits every packet.
BARS_EVERY_FLOW = (
    "alert ip any any -> any any (flow:established; xbits:isset,never,track ip_pair; sid:9000100;)\n"
)


def check_alerts(ours: Path, baseline: Path) -> int:
    """Each has one worker and had the same packets, though one got further. Returns how many agree."""
    first, second = (
        [
            (each["alert"]["signature_id"], each["src_ip"], each["src_port"], each["dest_ip"])
            for each in read_eve(folder, "alert")
            if each["alert"]["signature_id"] in EDGE_ATTACKS
        ]
        for folder in (ours, baseline)
    )
    count = min(len(first), len(second))
    if first[:count] != second[:count] or {alert[0] for alert in first[:count]} != EDGE_ATTACKS:
        raise RuntimeError(f"the planted attacks did not alert alike: {len(first)} against {len(second)}")
    return count


def with_alerts(row: Json, ours: Path, baseline: Path) -> Json:
    return row | {"attacks that alerted alike": check_alerts(ours, baseline)}


def start_device(bench: Bench, traffic: str) -> tuple[str, Path]:
    """A port that receives nothing until the file exists, so that Suricata sees every flow start."""
    go = bench.folder / unique_name("go")
    return f"net_loop0,traffic={traffic},after={go}", go


def worker_rates(
    bench: Bench, traffic: str, makers: dict[str, Callable[[str], Ours | Stock]]
) -> tuple[dict[str, list[float]], dict[str, System]]:
    devices = {name: start_device(bench, traffic) for name in makers}
    systems: dict[str, System] = {name: make(devices[name][0]) for name, make in makers.items()}
    rates: dict[str, list[float]] = {name: [] for name in systems}
    with ExitStack() as stack:
        for name, system in take_turns(bench, systems, stack):
            if not rates[name]:
                devices[name][1].touch()
                while system.count() < WARM_UP_LOOPS[traffic] * loop_length(traffic):
                    time.sleep(0.5)
            seconds = 2 * bench.seconds
            rates[name].append(
                ticking_rate(system, seconds) if isinstance(system, Stock) else rate_of(system.count, seconds)
            )
        for system in systems.values():
            system.signal(signal.SIGKILL)  # flushing the open flows would take longer than the run
    return rates, systems


def one_worker(bench: Bench, traffic: str, target: float) -> Iterator[Json]:
    def stock(*environment: str) -> Callable[[str], Stock]:
        return lambda device: Stock(
            bench.folder,
            bench.rules,
            "dpdk",
            device=device,
            driver=LOOP_DRIVER[1],
            outputs="",
            environment=environment,
        )

    baselines = {"Suricata's DPDK mode": stock()}
    if traffic == "edge":
        baselines["the same with our huge pages"] = stock(HUGE_PAGES)
    rates, systems = worker_rates(
        bench,
        traffic,
        {"ours": lambda device: closed_loop(bench, bench.rules, device, outputs=""), **baselines},
    )
    for name in baselines:
        row = ratio_row(f"one worker, {traffic}", rates["ours"], name, rates[name], target)
        yield with_alerts(row, systems["ours"].folder, systems[name].folder) if traffic == "edge" else row


def never_on_the_lane(bench: Bench) -> Json:
    def make(setting: str) -> Callable[[str], Ours]:
        def made(device: str) -> Ours:
            system = closed_loop(bench, bench.rules, device, outputs="", suricata={"fast_lane": setting})
            with (system.folder / "bench.rules").open("a") as rules:
                rules.write(BARS_EVERY_FLOW)
            return system

        return made

    rates, systems = worker_rates(bench, "edge", {setting: make(setting) for setting in ("on", "off")})
    row = ratio_row("one worker, edge, every flow held back", rates["on"], "the lane off", rates["off"], 0.95)
    return with_alerts(row, systems["on"].folder, systems["off"].folder)


def whole_sensor(bench: Bench) -> Json:
    systems: dict[str, System] = {
        "ours": Ours(bench.folder, bench.rules, outputs="", ring_bits=14, dpdk={"ring_size": 32768}),
        "stock": Stock(bench.folder, bench.rules, "workers", outputs=""),
    }
    rates = dict.fromkeys(systems, 40_000.0)
    trials: dict[str, list[Json]] = {name: [] for name in systems}
    with ExitStack() as stack:
        # They warm up in turns too. After a long stop, all of a system's flows would time out at once.
        for name, system in take_turns(replace(bench, rounds=WARM_UP_TURNS + bench.rounds), systems, stack):
            trials[name].append(result := trial(system, "edge", rates[name], "--for", "6s"))
            if result["loss"]:
                raise RuntimeError(f"{name} lost packets: {result}")
            if len(trials[name]) < WARM_UP_TURNS:
                rates[name] *= min(1.5, BUSY_SHARE * result["seconds"] / result["cpu_seconds"])
        for system in systems.values():
            system.signal(signal.SIGKILL)
    ours, stock = (per_cpu_second(trials[name][WARM_UP_TURNS:], "bytes") for name in systems)
    row = ratio_row("bytes per busy CPU-second, edge", ours, "AF_PACKET workers", stock, 4, "MB")
    return with_alerts(row, systems["ours"].folder, systems["stock"].folder)


def seconds_after_start(command: Sequence[str | Path], console: Path) -> float:
    with (
        console.with_name("output").open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        wait_for(
            lambda: process.poll() is not None
            or (console.exists() and "Engine started" in console.read_text()),
            "Suricata",
            600,
        )
        start = time.monotonic()
    if process.returncode != 0:
        raise RuntimeError(console.read_text()[-2000:])
    return time.monotonic() - start


def read_capture(bench: Bench) -> Json:
    folder, capture = bench.folder / "read", bench.folder / "edge.pcap"
    packets = generate("edge", capture, loops=4)
    arguments = [*suricata_arguments(folder, bench.rules, ["unix-command.enabled=no"], "")]
    ours = Appliance(
        folder, mode="ids", flows={"capacity": 1_000_000}, suricata={"config": STOCK_YAML, "args": arguments}
    )
    stock = folder / "stock"

    def measure(logs: Path, console: str, *command: str | Path) -> float:
        shutil.rmtree(logs, ignore_errors=True)
        (logs / console).parent.mkdir(parents=True)
        return packets / seconds_after_start(["taskset", "-c", "0,1", *command], logs / console)

    rates = bench.interleave(
        stock=lambda: measure(
            stock,
            "output",
            "suricata",
            "-c",
            STOCK_YAML,
            "-r",
            capture,
            "--runmode",
            "single",
            "-l",
            stock,
            *arguments,
        ),
        ours=lambda: measure(ours.logs, "0/console.log", *ours.command("--read", capture)),
    )
    capture.unlink()
    return with_alerts(
        ratio_row("--read, edge", rates["ours"], "suricata -r", rates["stock"], 2.5), ours.logs, stock
    )


def rows(bench: Bench) -> Iterator[Json]:
    if bench.rules is None:
        return
    yield from one_worker(bench, "edge", 2.5)
    yield from one_worker(bench, "bulk-tls", 5)
    yield never_on_the_lane(bench)
    yield whole_sensor(bench)
    yield read_capture(bench)
