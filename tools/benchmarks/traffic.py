"""The captures that benchmark ports receive over and over."""

import json
import random
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.appliance import BUILD, unique_name
from harness.frames import TCP, UDP, Conversation, Wrapper, address, plain, write_pcap
from harness.layers import tagged

LOOP_DRIVER = ["-d", str(BUILD / "tests/libnet_loop.so")]
FLOWS_IN_A_COPY = 16384
A_MILLION = 62  # copies
Captures = tuple[list[bytes], list[bytes]]


@dataclass
class Ports:
    """Two virtual ports. One receives what clients send, the other what servers send."""

    devices: list[str]
    eal_args: list[str]
    flows: int = 0  # once every copy has been received
    gate: Path | None = None  # they receive nothing until this file exists


def looped_ports(folder: Path, captures: Captures, copies: int = A_MILLION) -> Ports:
    """Each packet belongs to a random one of so many copies of its flow."""
    paths = [write_pcap(folder / f"{unique_name('side')}.pcap", frames) for frames in captures]
    (gate := folder / "gate").touch()
    options = f"copies={copies},scatter=1,after={gate}"
    devices = [f"net_loop{side},file={path},{options}" for side, path in enumerate(paths)]
    return Ports(devices, LOOP_DRIVER, copies * FLOWS_IN_A_COPY, gate)


def generate(traffic: str, path: Path | str, loops: int = 1) -> int:
    result = subprocess.run(
        ["idslb-replay", "--traffic", traffic, "--loops", str(loops), "--write", path, "--json"],
        check=True,
        capture_output=True,
    )
    return int(json.loads(result.stdout)["offered"])


@cache
def loop_length(traffic: str) -> int:
    return generate(traffic, "/dev/null")


def generated_port(folder: Path, traffic: str) -> Ports:
    """Both directions arrive on the first port, and every loop brings new flows."""
    generate(traffic, path := folder / f"{traffic}.pcap")
    return Ports([f"net_loop0,file={path},copies=65535", "net_loop1"], LOOP_DRIVER)


def small_packets(
    ipv6: float = 0, vlans: float = 0, wrap: Wrapper = plain, one_way: bool = False
) -> Captures:
    """A packet each way for each flow: 64 bytes with the CRC, or as few as the headers allow.

    Nine flows in ten are TCP. `ipv6` and `vlans` are shares of the flows.
    """
    chance = random.Random(1)
    sides: Captures = ([], [])
    for n in range(FLOWS_IN_A_COPY):
        version = 6 if chance.random() < ipv6 else 4
        ends = [address(n, version), address(2_000_000 + n % 251, version)]
        chance.shuffle(ends)
        protocol = TCP if chance.random() < 0.9 else UDP
        layers = tagged(chance.randint(1, 64)) if chance.random() < vlans else wrap
        flow = Conversation(ends[0], ends[1], 10000 + n, 443, protocol, layers)
        payload = bytes(max(0, 60 - len(flow.send())))
        sides[n % 2 if one_way else 0].append(flow.send(payload))
        if not one_way:
            sides[1].append(flow.reply(payload))
    chance.shuffle(sides[1])
    return sides


def link_mix() -> Captures:
    return small_packets(ipv6=0.2, vlans=0.25)
