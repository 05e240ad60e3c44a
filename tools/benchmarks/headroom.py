"""The rate that the status predicts at half load, against the lossless rate."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.report import Bench, ratio_row
from benchmarks.systems import Ours
from benchmarks.trials import lossless_rate, search, trial
from harness.appliance import Json
from harness.frames import UDP, Conversation, address, write_pcap

TOLERANCE = 0.25
MOST_ROUNDS = 3
FLOWS, PACKETS = 1024, 16384
HEAVY_SHARE = 0.6
# The status looks back five seconds, and must not see the search that came before.
HALF_LOAD = "6.2s"
# This makes a packet cost so much that the replayer, which shares a CPU with a worker, takes little of it.
COSTLY = 'alert udp any any -> any any (pcre:"/(?:[^z]{8}[^y]){3}zy[0-9]+q/"; sid:1;)\n'
SEED = 4  # puts the heavy flow on the worker that has a CPU to itself


def write_datagrams(path: Path, heavy_share: float) -> str:
    """The first flow has `heavy_share` of the packets, and all share the rest evenly."""
    chance = random.Random(1)
    flows = [Conversation(address(n), address(70000), 10000 + n, 5000, UDP) for n in range(FLOWS)]
    frames = []
    for _ in range(PACKETS // 2):
        flow = flows[0] if chance.random() < heavy_share else chance.choice(flows)
        frames += [flow.send(chance.randbytes(64)), flow.reply(chance.randbytes(chance.randint(64, 1400)))]
    return str(write_pcap(path, frames))


def two_workers(bench: Bench) -> Ours:
    """One worker has CPU 1. The other shares CPU 0 with the RX core and the replayer."""
    (rules := bench.folder / "costly.rules").write_text(COSTLY)
    system = Ours(
        bench.folder,
        rules,
        ring_bits=13,
        cores={"rx": "0", "tx": "0", "workers": "0-1"},
        suricata={"threads": 2},
        balance={"seed": SEED},
        dpdk={"ring_size": 4096},
    )
    system.replay.append("--same-flows")
    return system


def check_heavy_worker(status: Json) -> None:
    """Beside the replayer, the heavy worker would lose CPU time that the appliance cannot foresee."""
    shared, alone = (worker["packets_per_second"] for worker in status["workers"])
    if alone < 2 * shared:
        raise RuntimeError("the heavy flow is not on worker 1. Choose another SEED")


def row_of(
    bench: Bench, title: str, system: Ours, traffic: str, check: Callable[[Json], None] | None = None
) -> Json:
    predicted: list[float] = []
    lossless: list[float] = []
    limits: Counter[str] = Counter()
    with system:
        for _ in range(min(bench.rounds, MOST_ROUNDS)):
            rate = lossless_rate(search(system, traffic, 1, 4))
            if rate == 0:
                raise RuntimeError(f"{title}: packets were lost at every rate. Is the machine busy?")
            half = trial(system, traffic, rate / 2, "--for", HALF_LOAD)
            status = system.appliance.status()
            if check:
                check(status)
            headroom = status["headroom"]
            lossless.append(rate)
            predicted.append(headroom["factor"] * half["rate"])
            limits[f"{headroom['limit']} (change: {headroom['change']})"] += 1
    row = ratio_row(f"rate predicted at half load, {title}", predicted, "the lossless rate", lossless)
    error = abs(row["ratio"] - 1)
    return row | {
        "is the limit": limits.most_common(1)[0][0],
        f"the target of {TOLERANCE:.0%} either way": "met" if error <= TOLERANCE else "MISSED",
    }


def rows(bench: Bench) -> Iterator[Json]:
    pcap = bench.folder / "udp.pcap"
    yield row_of(bench, "two workers, even", two_workers(bench), write_datagrams(pcap, 0))
    skewed = write_datagrams(pcap, HEAVY_SHARE)
    yield row_of(bench, "two workers, skewed", two_workers(bench), skewed, check=check_heavy_worker)
    yield row_of(bench, "one CPU, heavy-tailed", Ours(bench.folder, None, ring_bits=13), "heavy-tailed")
