"""What many filters, and large lists of names and prefixes, cost."""

import ipaddress
import random
import time
from collections.abc import Iterator

from benchmarks.forwarders import Setup
from benchmarks.report import Bench
from benchmarks.traffic import Ports, generated_port
from harness.appliance import Appliance, Json, unique_name
from harness.chaos import private_kib
from harness.orders import write_blocks


def write_lists(bench: Bench) -> list[Json]:
    """None matches the traffic, so every flow pays for both lookups and is then inspected."""
    chance = random.Random(1)

    def prefix(number: int) -> str:
        if number % 5 == 0:
            network = ipaddress.IPv6Address(0x2 << 124 | chance.getrandbits(60) << 64)
            return f"{network}/{chance.choice([48, 56, 64])}"
        host = ipaddress.IPv4Address(chance.randrange(11 << 24, 198 << 24))
        return f"{host}/{chance.choice([22, 24, 24, 28, 32, 32, 32])}"

    def name(number: int) -> str:
        word = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(5, 14)))
        return f"{'*.' if number % 2 else 'www.'}{word}.{chance.choice(['com', 'net', 'example'])}"

    (prefixes := bench.folder / "prefixes").write_text("\n".join(map(prefix, range(1_000_000))))
    (names := bench.folder / "names").write_text("\n".join(map(name, range(100_000))))
    return [{"action": "block", "addresses_file": prefixes}, {"action": "block", "server_names_file": names}]


def filter_rules() -> list[Json]:
    """As operators write them. None matches the flood, so each SYN is tried on all."""
    forms = ["host 10.9.{}.1", "net 172.20.{}.0/24", "tcp port 2{:03}", "host 10.8.{}.2 and udp port 514"]
    return [{"action": "bypass", "filter": forms[n % len(forms)].format(n)} for n in range(256)]


def orders_against_a_list(bench: Bench, flood: Ports) -> Json:
    """Each SYN is a new flow, which is when either is looked up. None matches."""
    chance = random.Random(2)
    hosts = [str(ipaddress.IPv4Address(chance.randrange(11 << 24, 198 << 24))) for _ in range(100_000)]
    (listed := bench.folder / "hosts").write_text("\n".join(hosts))
    name = unique_name("orders")
    write_blocks(bench.folder / f"state/{name}.orders", (f"host {host}" for host in hosts))
    return bench.compare(
        "a SYN flood, 100,000 orders on addresses",
        Setup({"name": name}).measure(bench, flood),
        "a list of the same",
        Setup({"rule": [{"action": "block", "addresses_file": listed}]}).measure(bench, flood),
        1,
    )


def loading_row(bench: Bench, name: str, with_rules: Setup, ports: Ports) -> Json:
    with Appliance(bench.folder) as appliance:
        Setup().start(appliance, ports)
        before, start = private_kib(appliance), time.monotonic()
        appliance.configure(**with_rules.config)
        appliance.ask("reload")
        seconds = round(time.monotonic() - start, 1)
        return {"name": name, "seconds": seconds, "MiB": (private_kib(appliance) - before) // 1024}


def rows(bench: Bench) -> Iterator[Json]:
    flood = generated_port(bench.folder, "syn")
    filtered = Setup({"rule": filter_rules()}).measure(bench, flood)
    yield bench.compare("a SYN flood, 256 filter rules", filtered, "no rules", Setup().measure(bench, flood))
    yield orders_against_a_list(bench, flood)
    blocking: Json = {"rule": [{"action": "block", "filter": "tcp"}]}
    logging = Setup(blocking | {"log": {"events": "events.json"}}, outcome="blocked").measure(bench, flood)
    yield bench.compare(
        "a blocked SYN flood, with log.events",
        logging,
        "without",
        Setup(blocking, outcome="blocked").measure(bench, flood),
    )

    ports = generated_port(bench.folder, "heavy-tailed")
    with_rules = Setup({"rule": write_lists(bench)})
    yield loading_row(bench, "loading new lists under traffic", with_rules, ports)
    yield loading_row(bench, "loading them again, already compiled", with_rules, ports)
    plain, ours = Setup().measure(bench, ports), with_rules.measure(bench, ports)
    yield bench.compare("100,000 names and a million prefixes", ours, "no rules", plain, 0.8)
