"""The captures that benchmark ports receive over and over."""

import json
import random
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.appliance import BUILD
from harness.frames import UDP, Conversation, Wrapper, address, plain, write_pcap

LOOP_DRIVER = ["-d", str(BUILD / "tests/libnet_loop.so")]
Captures = tuple[list[bytes], list[bytes]]


@dataclass
class Ports:
    """Two virtual ports. One receives what clients send, the other what servers send."""

    devices: list[str]
    eal_args: list[str]
    preloaded: int = 0  # mbufs that the ports keep


def write_sides(folder: Path, captures: Captures) -> list[Path]:
    return [write_pcap(folder / f"{side}.pcap", frames) for side, frames in enumerate(captures)]


def pcap_ports(folder: Path, captures: Captures) -> Ports:
    devices = [
        f"net_pcap{side},rx_pcap={path},infinite_rx=1"
        for side, path in enumerate(write_sides(folder, captures))
    ]
    return Ports(devices, [], sum(map(len, captures)))


def looped_ports(folder: Path, captures: Captures, copies: int = 1) -> Ports:
    """For more flows than net_pcap could hold."""
    return Ports(
        [
            f"net_loop{side},file={path},copies={copies}"
            for side, path in enumerate(write_sides(folder, captures))
        ],
        LOOP_DRIVER,
    )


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


def small_packets(flows: int, version: int = 4, wrap: Wrapper = plain) -> Captures:
    """One UDP packet each way for each flow: 64 bytes with the CRC, or as few as the headers allow."""
    conversations = [
        Conversation(address(n, version), address(2_000_000 + n % 251, version), 10000 + n, 5000, UDP, wrap)
        for n in range(flows)
    ]
    payload = bytes(max(0, 60 - len(conversations[0].send())))
    replies = [flow.reply(payload) for flow in conversations]
    random.Random(1).shuffle(replies)
    return [flow.send(payload) for flow in conversations], replies
