"""The captures that benchmark ports receive over and over."""

import random
from collections.abc import Callable
from dataclasses import dataclass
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
    preloaded: int  # mbufs that the ports keep


def make_ports(folder: Path, captures: Captures) -> Ports:
    paths = [write_pcap(folder / f"{side}.pcap", frames) for side, frames in enumerate(captures)]
    count = sum(map(len, captures))
    if count <= 100_000:
        return Ports(
            [f"net_pcap{side},rx_pcap={path},infinite_rx=1" for side, path in enumerate(paths)], [], count
        )
    # net_pcap would need an mbuf for each packet.
    return Ports([f"net_loop{side},file={path}" for side, path in enumerate(paths)], LOOP_DRIVER, 0)


def small_packets(flows: int, version: int = 4, wrap: Wrapper = plain) -> Callable[[], Captures]:
    """One UDP packet each way for each flow: 64 bytes with the CRC, or as few as the headers allow."""

    def make() -> Captures:
        conversations = [
            Conversation(
                address(n, version), address(2_000_000 + n % 251, version), 10000 + n % 500, 5000, UDP, wrap
            )
            for n in range(flows)
        ]
        payload = bytes(max(0, 60 - len(conversations[0].send())))
        replies = [flow.reply(payload) for flow in conversations]
        random.Random(1).shuffle(replies)
        return [flow.send(payload) for flow in conversations], replies

    return make
