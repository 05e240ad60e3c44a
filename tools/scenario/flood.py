"""A flood that is too much for a worker. Costly signatures make a modest rate enough."""

import socket
import time

from harness.frames import ACK, SYN, TCP, UDP, address, ethernet, ip, tcp, udp
from harness.network import Network, socket_in
from scenario.wire import FLOOD_MAC

KINDS = ("syn", "ack", "udp")
SPREADS = ("one flow", "one source", "many sources")
TARGET, PORT = "10.77.9.9", 9
PACKETS_PER_SECOND = 4000
SECONDS = 1.5

# Each backtracks up to Suricata's limit and never matches. Together they take about a millisecond.
COSTLY_SIGNATURES = "".join(
    f"alert {protocol} any any -> {TARGET} {PORT} "
    rf'(ipv4.hdr; pcre:"/(?:.?.?){{12}}[^\s\S]|{sid}x/s"; sid:{sid};)' + "\n"
    for sid, protocol in enumerate(["tcp", "udp"] * 40, 1000)
)


def frame(kind: str, spread: str, number: int) -> bytes:
    source = address(number if spread == "many sources" else 0)
    port = 10000 + (0 if spread == "one flow" else number)
    if kind == "udp":
        packet = ip(source, TARGET, UDP, udp(port, PORT, bytes(200)))
    else:
        packet = ip(source, TARGET, TCP, tcp(port, PORT, SYN if kind == "syn" else ACK, 1, kind == "ack"))
    return ethernet(packet, macs=FLOOD_MAC + bytes.fromhex("020000007708"))


def frames_of(kind: str, spread: str) -> list[bytes]:
    count = int(PACKETS_PER_SECOND * SECONDS)
    if spread == "one flow":
        return [frame(kind, spread, 0)] * count
    return [frame(kind, spread, number) for number in range(count)]


def send(network: Network, frames: list[bytes]) -> None:
    with socket_in(network.client, socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("eth0", 0))
        start = time.monotonic()
        for number, each in enumerate(frames):
            if number % 16 == 0:
                time.sleep(max(0, start + number / PACKETS_PER_SECOND - time.monotonic()))
            wire.send(each)
