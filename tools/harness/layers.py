"""Every encapsulation that Suricata decodes, as a Wrapper for a Conversation."""

import struct
import zlib

from harness.frames import GRE, UDP, Wrapper, ethernet, ethertype_of, ip, udp

ENDS = {4: ("192.0.2.1", "192.0.2.2"), 6: ("2001:db8::1", "2001:db8::2")}
BRIDGED = 0x6558


def outer(protocol: int, payload: bytes, reply: bool, version: int = 4) -> bytes:
    return ip(ENDS[version][reply], ENDS[version][not reply], protocol, payload)


def typed(packet: bytes) -> bytes:
    return struct.pack("!H", ethertype_of(packet)) + packet


def labels(packet: bytes, reply: bool) -> bytes:
    return ethernet(
        struct.pack("!II", (100 + reply) << 12 | 64, (200 + reply) << 12 | 0x140) + packet, 0x8847
    )


def nsh(packet: bytes, _reply: bool) -> bytes:
    return ethernet(struct.pack("!HBBI", 2, 2, 1 if packet[0] >> 4 == 4 else 2, 0x100FF) + packet, 0x894F)


def ppp(packet: bytes) -> bytes:
    return struct.pack("!H", 0x21 if packet[0] >> 4 == 4 else 0x57) + packet


def extension_headers(packet: bytes, _reply: bool) -> bytes:
    headers = bytes([60, 0, 1, 4, 0, 0, 0, 0, packet[6], 0, 1, 4, 0, 0, 0, 0])
    return ethernet(
        packet[:4] + struct.pack("!HB", len(packet) - 24, 0) + packet[7:40] + headers + packet[40:]
    )


def ip_in_ip(version: int) -> Wrapper:
    return lambda packet, reply: ethernet(outer(4 if packet[0] >> 4 == 4 else 41, packet, reply, version))


def gre(flags: int, ethertype: int, rest: bytes, reply: bool) -> bytes:
    return ethernet(outer(GRE, struct.pack("!HH", flags, ethertype) + rest, reply))


def vxlan_packet(packet: bytes, reply: bool, vni: int = 7, version: int = 4, port: int = 4789) -> bytes:
    # As real endpoints do, this takes the source port from the inner addresses.
    source = 49152 + zlib.crc32(packet[12:20] if packet[0] >> 4 == 4 else packet[8:40]) % 16384
    return outer(
        UDP, udp(source, port, struct.pack("!II", 0x08000000, vni << 8) + ethernet(packet)), reply, version
    )


def vxlan(vni: int = 7) -> Wrapper:
    return lambda packet, reply: ethernet(vxlan_packet(packet, reply, vni))


def tagged(*vlans: int) -> Wrapper:
    return lambda packet, _reply: ethernet(packet, vlans=vlans)


def geneve(packet: bytes, reply: bool) -> bytes:
    header = struct.pack("!BBHI", 2, 0, BRIDGED, 9 << 8) + struct.pack("!HBBI", 0x100, 1, 1, 0)
    return ethernet(outer(UDP, udp(50000 + reply, 6081, header + ethernet(packet)), reply))


def teredo(packet: bytes, reply: bool) -> bytes:
    return ethernet(outer(UDP, udp(3544, 50000, packet) if reply else udp(50000, 3544, packet), reply))


# Name -> the IP version inside, and the wrapper.
ENCAPSULATIONS: dict[str, tuple[int, Wrapper]] = {
    "802.1q": (4, tagged(10)),
    "qinq": (6, tagged(0x88A8_0064, 10)),
    "vn-tag": (4, lambda packet, _: ethernet(bytes(4) + typed(packet), 0x8926)),
    "802.1ah": (4, lambda packet, _: ethernet(bytes(4) + ethernet(packet), 0x88E7)),
    "dce": (4, lambda packet, _: ethernet(bytes(2) + ethernet(packet), 0x8903)),
    "nsh": (4, nsh),
    "mpls": (4, labels),
    "mpls-pseudowire": (6, lambda packet, reply: labels(bytes(4) + ethernet(packet), reply)),
    "pppoe": (
        4,
        lambda packet, _: ethernet(struct.pack("!HHH", 0x1100, 5, len(packet) + 2) + ppp(packet), 0x8864),
    ),
    "ipv6-extension": (6, extension_headers),
    "4in4": (4, ip_in_ip(4)),
    "6in4": (6, ip_in_ip(4)),
    "4in6": (4, ip_in_ip(6)),
    "6in6": (6, ip_in_ip(6)),
    "gre": (4, lambda packet, reply: gre(0x2000, 0x0800, bytes([0, 0, 0, 5]) + packet, reply)),
    "gre-ethernet": (6, lambda packet, reply: gre(0, BRIDGED, ethernet(packet), reply)),
    "pptp": (
        4,
        lambda packet, reply: gre(
            0x2001, 0x880B, struct.pack("!HH", len(packet) + 2, reply) + ppp(packet), reply
        ),
    ),
    "erspan-1": (4, lambda packet, _: gre(0, 0x88BE, ethernet(packet), False)),
    "erspan-2": (
        4,
        lambda packet, _: gre(
            0x1000, 0x88BE, struct.pack("!IHHI", 1, 0x1000, 3, 0) + ethernet(packet), False
        ),
    ),
    "vxlan": (4, vxlan()),
    "geneve": (4, geneve),
    "teredo": (6, teredo),
}
