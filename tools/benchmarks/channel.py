"""What the workers' channels cost an RX core, and what its group of workers costs in balance."""

import json
import math
import statistics
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bypass import bypassing
from benchmarks.forwarders import Setup, hash_forwarder_rate
from benchmarks.report import Bench, ratio_row, summarise
from benchmarks.traffic import generate, generated_port, link_mix, looped_ports
from harness.appliance import Json

RX_CORES, WORKERS = 12, 96
# One core of the twelve fills the rings of its group and no others, so it is measured alone with those.
GROUP = WORKERS // RX_CORES
LINK_RATE = 32e6  # packets a second on 2 x 100G, at 756 bytes
LOAD = 0.7
SKEW_LOOPS, SKEW_SEEDS = 4, 5


def with_workers(count: int) -> Setup:
    return Setup({"suricata": {"threads": count}})


def rate_rows(bench: Bench) -> Iterator[Json]:
    ports = looped_ports(bench.folder, link_mix())
    rates = bench.interleave(
        rte_hash=partial(hash_forwarder_rate, ports, bench.seconds),
        bypassed=bypassing().measure(bench, ports),
        one=with_workers(1).measure(bench, ports),
        group=with_workers(GROUP).measure(bench, ports),
        all=with_workers(WORKERS).measure(bench, ports),
        mix=with_workers(GROUP).measure(bench, generated_port(bench.folder, "heavy-tailed")),
    )
    share = f"round trip, one core's share of {RX_CORES} cores and {WORKERS} workers"
    yield ratio_row(share, rates["group"], "one ring", rates["one"], 0.9)
    yield ratio_row(f"round trip, all {WORKERS} rings on one core", rates["all"], "one ring", rates["one"])
    yield ratio_row("round trip", rates["one"], "bypassed", rates["bypassed"], 0.8)
    yield ratio_row("bypassed", rates["bypassed"], "a bare rte_hash forwarder", rates["rte_hash"], 1.07)
    cores = [LINK_RATE / (LOAD * rate) for rate in rates["mix"]]
    yield {
        "name": "2 x 100G at 756 bytes, all inspected, projected",
        "Mpps a core": summarise([rate / 1e6 for rate in rates["mix"]]),
        "RX cores": math.ceil(statistics.median(cores)),
        "target": 8,
    }


def skew(bench: Bench, capture: Path, cores: int, seed: int) -> float:
    """The busiest worker's packets over the mean."""
    config = bench.folder / "skew.toml"
    config.write_text(
        f'mode = "ids"\nport = [{{device = "net_null0"}}]\ncores.rx = "1-{cores}"\nbalance.seed = {seed}\n'
    )
    command = ["idslbctl", "explain", str(capture), "--json", "-c", str(config), "--workers", str(WORKERS)]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return float(max(worker["packets"] for worker in report["workers"]) * WORKERS / report["packets"])


def skew_rows(bench: Bench) -> Iterator[Json]:
    generate("edge", capture := bench.folder / "skew.pcap", SKEW_LOOPS)
    row: Json = {"name": f"skew of {WORKERS} workers on the edge mix"}
    for label, cores in (("in one group", 1), (f"in {RX_CORES} groups", RX_CORES)):
        row[label] = summarise([skew(bench, capture, cores, seed) for seed in range(1, SKEW_SEEDS + 1)])
    capture.unlink()
    yield row
