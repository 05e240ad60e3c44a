"""The tunnels that Suricata cannot read alone, each as a Wrapper for a Conversation."""

import struct

from harness.frames import UDP, Wrapper, ethernet, ethertype_of, udp
from harness.layers import BRIDGED, gre, labels, outer, ppp


def over_udp(port: int, payload: bytes, reply: bool, version: int = 4) -> bytes:
    return ethernet(outer(UDP, udp(port, port, payload), reply, version))


def gtp_u(extensions: tuple[bytes, ...] = (), version: int = 4) -> Wrapper:
    """Each extension header starts with its type, and lacks its length."""
    chain = b"".join(each[:1] + bytes([(len(each) + 1) // 4]) + each[1:] for each in extensions)
    options = bytes(3) + chain + b"\0" if extensions else b""

    def wrap(packet: bytes, reply: bool) -> bytes:
        header = struct.pack("!BBHI", 0x34 if options else 0x30, 255, len(options + packet), 0x1000 + reply)
        return over_udp(2152, header + options + packet, reply, version)

    return wrap


def erspan3(subheader: bool = False, bare_ip: bool = False) -> Wrapper:
    header = struct.pack("!IHHIHH", 1, 0x2000, 3, 0, 0, bare_ip << 11 | subheader) + bytes(8 * subheader)
    return lambda packet, _: gre(0x1000, 0x22EB, header + (packet if bare_ip else ethernet(packet)), False)


def tzsp(packet: bytes, _reply: bool) -> bytes:
    tags = bytes([0, 41, 2]) + struct.pack("!H", len(packet)) + b"\1"
    return ethernet(outer(UDP, udp(50000, 37008, b"\1\0\0\1" + tags + ethernet(packet)), False))


def l2tp_2(packet: bytes, reply: bool) -> bytes:
    header = struct.pack("!HHHH", 0x4002, len(packet) + 12, 10 + reply, 20 + reply)
    return over_udp(1701, header + b"\xff\3" + ppp(packet), reply)


def l2tp_3(packet: bytes, reply: bool) -> bytes:
    return over_udp(1701, struct.pack("!HHI", 3, 0, 30 + reply) + ethernet(packet), reply)


def l2tp_3_over_ip(packet: bytes, reply: bool) -> bytes:
    cookie, sublayer = b"8 bytes!", bytes(4)
    return ethernet(outer(115, struct.pack("!I", 30 + reply) + cookie + sublayer + ethernet(packet), reply))


def capwap(wireless: bool = False) -> Wrapper:
    def wrap(packet: bytes, reply: bool) -> bytes:
        header = struct.pack("!II", 2 << 19 | 1 << 9 | wireless << 8, 0)
        snap = b"\xaa\xaa\3\0\0\0" + struct.pack("!H", ethertype_of(packet))
        frame = bytes([0x88, 1 + reply]) + bytes(24) + snap + packet if wireless else ethernet(packet)
        ports = (5247, 50000) if reply else (50000, 5247)
        return ethernet(outer(UDP, udp(*ports, header + frame), reply))

    return wrap


def gre_in_udp(packet: bytes, reply: bool) -> bytes:
    header = struct.pack("!HHI", 0x2000, BRIDGED, 5)
    return ethernet(outer(UDP, udp(50000 + reply, 4754, header + ethernet(packet)), reply))


def e_tag(packet: bytes, reply: bool) -> bytes:
    return ethernet(struct.pack("!HHHH", 0, 7 + reply, 0, ethertype_of(packet)) + packet, 0x893F)


PDU_SESSION = b"\x85\x10\x09"  # the extension header of 5G

# Name -> the IP version inside, and the wrapper. The name's first word is that in normalize.unwrap.
WRAPPERS: dict[str, tuple[int, Wrapper]] = {
    "gtp-u": (4, gtp_u()),
    "gtp-u of 5G": (6, gtp_u((PDU_SESSION,))),
    "gtp-u over IPv6": (4, gtp_u((b"\x81" + bytes(6), PDU_SESSION), 6)),
    "erspan3": (4, erspan3()),
    "erspan3 with a subheader": (6, erspan3(subheader=True)),
    "erspan3 of bare IP": (4, erspan3(bare_ip=True)),
    "tzsp": (4, tzsp),
    "l2tp 2": (4, l2tp_2),
    "l2tp 3": (6, l2tp_3),
    "l2tp 3 over IP": (4, l2tp_3_over_ip),
    "capwap": (4, capwap()),
    "capwap of 802.11": (6, capwap(wireless=True)),
    "gre-in-udp": (4, gre_in_udp),
    "802.1br": (4, e_tag),
    "pseudowire": (4, lambda packet, reply: labels(ethernet(packet), reply)),
}
UNWRAP_ALL = {"unwrap": sorted({name.split()[0] for name in WRAPPERS})}
