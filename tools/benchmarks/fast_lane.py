"""The fast lane beside Suricata alone: the stock yaml with all its outputs, and no shunting."""

import math
import re
import statistics
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from benchmarks.attacks import with_alerts
from benchmarks.reading import Reader, edge_capture
from benchmarks.report import Bench, ratio_row
from benchmarks.steady_state import BULK_TLS, EDGE, Side, compare, our_worker, stock_worker
from benchmarks.systems import STOCK_YAML, side_by_side
from harness.appliance import Json
from harness.compare import REPEATABLE, counted
from harness.rules import EDGE_ATTACKS, HEARTBEAT_LEAK

STOCK = "Suricata's DPDK mode"
# The lane does not try keywords on the raw headers. This fits every packet, and matches none.
HOLDS_EVERY_FLOW_BACK = (
    "alert ip any any -> any any (flow:established; ipv4.hdr; byte_test:1,=,0,0; sid:9000100;)\n"
)
TLS_BYPASS = "app-layer.protocols.tls.encryption-handling=bypass"
# An IPS drops the connection before a signature sees the bad heartbeat, and a bypass hides it.
WITHOUT_HEARTBEAT = EDGE_ATTACKS - {HEARTBEAT_LEAK}
MOST_READS = 3  # each loads the rules again
LINK_GBITS = 200
WORKER_LOAD = 0.7


def speed_row(name: str, sides: tuple[Side, Side], baseline_name: str, target: float | None) -> Json:
    ours, baseline = sides
    return ratio_row(name, ours.rates, baseline_name, baseline.rates, target) | {
        "percent of the inspected bytes on the lane": round(100 * ours.status["fast_lane"]["share"], 1),
        "flows ended for each that started": f"{ours.ended_share:.2f} and {baseline.ended_share:.2f}",
    }


def edge_row(
    name: str,
    sides: tuple[Side, Side],
    baseline_name: str,
    target: float | None,
    attacks: set[int] = EDGE_ATTACKS,
) -> Json:
    return with_alerts(
        speed_row(name, sides, baseline_name, target), sides[0].folder, sides[1].folder, attacks
    )


@cache
def all_inspected(bench: Bench) -> tuple[Side, Side]:
    return compare(bench, EDGE, our_worker(), stock_worker())


@cache
def tls_bypassed(bench: Bench) -> tuple[Side, Side]:
    return compare(bench, EDGE, our_worker(settings=[TLS_BYPASS]), stock_worker(settings=[TLS_BYPASS]))


@cache
def events_of(bench: Bench, mode: str, *options: str) -> tuple[list[Json], list[Json]]:
    """Ours and stock's. Nothing is timed, so they run side by side."""
    capture, _ = edge_capture(bench, 1)
    readers = [Reader(bench, is_ours, mode, [*REPEATABLE, *options]) for is_ours in (True, False)]
    ours, stock = side_by_side(bench.folder, [partial(reader.events_of, capture) for reader in readers])
    return ours, stock


def ids(bench: Bench) -> Iterator[Json]:
    yield edge_row("one worker, edge, ids", all_inspected(bench), STOCK, 2.4)


def ips(bench: Bench) -> Iterator[Json]:
    sides = compare(bench, EDGE, our_worker("ips"), stock_worker("ips"))
    yield edge_row("one worker, edge, ips", sides, STOCK, 2.4, WITHOUT_HEARTBEAT)


def bulk_tls(bench: Bench) -> Iterator[Json]:
    yield speed_row("one worker, bulk-tls", compare(bench, BULK_TLS, our_worker(), stock_worker()), STOCK, 8)


def read(bench: Bench) -> Iterator[Json]:
    ours, stock = Reader(bench, is_ours=True), Reader(bench, is_ours=False)
    capture, packets = edge_capture(bench, 4)
    row = replace(bench, rounds=min(bench.rounds, MOST_READS)).compare(
        "--read, edge",
        lambda: packets / ours.seconds_for(capture),
        "suricata -r",
        lambda: packets / stock.seconds_for(capture),
        2.2,
    )
    yield with_alerts(row, ours.logs, stock.logs)


def pcap_log_settings() -> list[str]:
    """A small ring of files stays in memory, so that the disk's speed does not count."""
    command = ["suricata", "-c", STOCK_YAML, "--dump-config"]
    config = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (key,) = re.findall(r"(?m)^(outputs\.\d+\.pcap-log) =", config)
    ring = ("enabled=yes", "limit=32MiB", "max-files=4")
    # Large sites have a file for each thread. One for all takes a lock, which Suricata times with CPUID.
    return [f"{key}.{each}" for each in (*ring, "mode=multi", "filename=log.pcap.%n.%t")]


def pcap_log(bench: Bench) -> Iterator[Json]:
    settings = pcap_log_settings()
    shorter = replace(bench, turns=-(-bench.turns // 2))  # a turn takes several times as long
    sides = compare(shorter, EDGE, our_worker(settings=settings), stock_worker(settings=settings))
    if not all(any(side.folder.rglob("log.pcap*")) for side in sides):
        raise RuntimeError("pcap-log wrote nothing")
    yield edge_row("one worker, edge, with pcap-log", sides, STOCK, 1.4)


def held_back(bench: Bench) -> Iterator[Json]:
    on, off = (our_worker(lane=lane, rule=HOLDS_EVERY_FLOW_BACK) for lane in ("on", "off"))
    sides = compare(bench, EDGE, on, off)
    if sides[0].status["fast_lane"]["share"] > 0.001:
        raise RuntimeError(f"the signature no longer holds every flow back: {sides[0].status['fast_lane']}")
    yield edge_row("one worker, edge, every flow held back", sides, "the lane off", 0.95)


def memory(bench: Bench) -> Iterator[Json]:
    """Only the growth since the rules were loaded counts, because stock's process also holds the traffic."""
    ours, stock = all_inspected(bench)
    yield ratio_row("Suricata's memory for the same flows", ours.memory, STOCK, stock.memory, unit="MB") | {
        "limit": 1.25
    }


def events(bench: Bench) -> Iterator[Json]:
    for mode in ("ids", "ips"):
        ours, stock = map(counted, events_of(bench, mode))
        yield {
            "name": f"events that differ from suricata -r, edge, {mode}",
            "missing": (stock - ours).total(),
            "extra": (ours - stock).total(),
            "of": stock.total(),
            "target": 0,
        }


def kinds_of(events: list[Json]) -> Counter[str]:
    return Counter(
        f"alert {event['alert']['signature_id']}" if "alert" in event else event["event_type"]
        for event in events
        if event["event_type"] not in ("stats", "engine")
    )


def tls_bypass(bench: Bench) -> Iterator[Json]:
    name = "one worker, edge, TLS bypassed after its handshake"
    yield edge_row(name, tls_bypassed(bench), f"{STOCK} with the same bypass", None, WITHOUT_HEARTBEAT)
    whole = kinds_of(events_of(bench, "ids")[1])
    for side, kept in zip(("ours", "stock"), events_of(bench, "ids", "--set", TLS_BYPASS), strict=True):
        lost = whole - kinds_of(kept)
        yield {
            "name": f"events that this bypass loses, {side}",
            "all": f"{lost.total()} of {whole.total()}",
        } | {kind: f"{count} of {whole[kind]}" for kind, count in sorted(lost.items())}


def sizing(bench: Bench) -> Iterator[Json]:
    """A projection from one worker on virtual ports, for a 100G link that is full in both directions."""
    status = all_inspected(bench)[0].status
    bits_in_a_packet = 8 * status["received_bytes"] / status["received"]
    for title, sides in (("all inspected", all_inspected(bench)), ("TLS bypassed", tls_bypassed(bench))):
        for name, side in zip(("ours", "stock"), sides, strict=True):
            gbits = statistics.median(side.rates) * bits_in_a_packet / 1e9
            yield {
                "name": f"{LINK_GBITS} Gbit/s of the edge mix, {title}, {name}",
                "Gbit/s for each worker at full load": round(gbits, 2),
                f"workers at {WORKER_LOAD:.0%}": math.ceil(LINK_GBITS / (WORKER_LOAD * gbits)),
            }


def trial(bench: Bench) -> Iterator[Json]:
    if bench.trial_settings:
        sides = compare(bench, EDGE, our_worker(settings=bench.trial_settings), our_worker())
        yield edge_row(f"one worker, edge, {' '.join(bench.trial_settings)}", sides, "the same without", 1.03)


ROWS: dict[str, Callable[[Bench], Iterator[Json]]] = {
    "ids": ids,
    "memory": memory,
    "ips": ips,
    "bulk-tls": bulk_tls,
    "read": read,
    "pcap-log": pcap_log,
    "held-back": held_back,
    "events": events,
    "tls-bypass": tls_bypass,
    "sizing": sizing,
    "trial": trial,
}


def rows(bench: Bench) -> Iterator[Json]:
    if bench.rules is None:
        return
    for row in ROWS.values():
        yield from row(bench)
