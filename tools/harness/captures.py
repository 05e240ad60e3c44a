"""Capture files other than a pcap of Ethernet."""

import struct
from collections.abc import Callable, Iterable

from harness.frames import MACS, ethertype_of
from harness.layers import ppp


def family(packet: bytes) -> int:
    return 2 if packet[0] >> 4 == 4 else 28


# Name -> the number of the link type, and what makes its frame of an IP packet.
LINK_TYPES: dict[str, tuple[int, Callable[[bytes], bytes]]] = {
    "cooked": (113, lambda packet: struct.pack("!HHH8sH", 0, 1, 6, MACS[6:], ethertype_of(packet)) + packet),
    "cooked 2": (
        276,
        lambda packet: struct.pack("!HHIHBB8s", ethertype_of(packet), 0, 2, 1, 0, 6, MACS[6:]) + packet,
    ),
    "raw": (101, lambda packet: packet),
    "loopback": (0, lambda packet: struct.pack("<I", family(packet)) + packet),
    "loopback of OpenBSD": (108, lambda packet: struct.pack("!I", family(packet)) + packet),
    "ppp": (9, lambda packet: b"\xff\3" + ppp(packet)),
}


def pcapng(link_types: Iterable[int], packets: Iterable[tuple[int, bytes]], order: str = "<") -> bytes:
    """Each packet comes with its interface's number. Each interface has another snap length."""

    def block(kind: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        return (
            struct.pack(f"{order}II", kind, len(body) + 12) + body + struct.pack(f"{order}I", len(body) + 12)
        )

    data = block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))
    for number, link_type in enumerate(link_types):
        data += block(1, struct.pack(f"{order}HHI", link_type, 0, 65535 - number))
    for index, (interface, packet) in enumerate(packets):
        time = divmod(1_700_000_000 * 10**6 + index * 100, 2**32)
        data += block(6, struct.pack(f"{order}5I", interface, *time, len(packet), len(packet)) + packet)
    return data
