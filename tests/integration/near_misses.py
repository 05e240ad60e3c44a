"""Flows that take the short path, and then send what one of its checks must keep off it."""

import struct

from harness.frames import ACK, FIN, SYN, TCP, UDP, checksum, ethernet, ip, udp
from harness.hellos import client_hello, encrypted, server_hello, sized

CLIENT, SERVER = False, True
URG, ECE = 0x20, 0x40
DEPTH = 24000
SETTINGS = [
    f"stream.reassembly.depth={DEPTH}",
    "stream.reassembly.urgent.policy=oob",
    "exception-policy=ignore",
]
YAML = """%YAML 1.1
---
host-os-policy: {hpux11: [10.9.0.0/16], linux: [10.10.0.0/16]}
outputs:
  - eve-log:
      enabled: yes
      filename: eve.json
      ethernet: yes
      types:
        - alert: {tagged-packets: yes}
        - anomaly: {types: {decode: yes, stream: yes, applayer: yes}}
        - tls
        - quic
        - flow
        - netflow
        - stats
"""
RULES = """
alert udp any any -> any 7001 (dsize:333; sid:1;)
alert udp any any -> any 7002 (content:"needle"; sid:2;)
alert icmp 10.8.0.1 any -> any any (tag:host,3,packets,src; sid:3;)
alert tcp any any -> any 7003 (content:"needle"; sid:4;)
alert tls any any -> any 7004 (flowbits:isset,late; prefilter; ssl_state:!client_hello; sid:5;)
alert tcp any any -> any 7004 (flags:E+; flowbits:set,late; sid:6;)
alert udp any any -> any 7005 (content:"NeeDle"; nocase; offset:4; depth:8; sid:7;)
alert udp any any -> any 7005 (content:"long haystack"; fast_pattern:5,8; depth:20; dsize:90<>110; sid:8;)
"""
CHANGE_OF_CIPHER = b"\x14\3\3\0\1\1"
CASES = []


def case(function):
    CASES.append(function)
    return function


def resummed(packet):
    header = packet[:10] + bytes(2) + packet[12:20]
    return packet[:10] + checksum(header) + packet[12:]


def replaced(packet, at, data):
    return packet[:at] + data + packet[at + len(data) :]


class Flow:
    def __init__(self, frames, number, port, hosts=("10.0.0.1", "10.0.0.2"), vlans=()):
        self.frames = frames
        self.ends = [(hosts[0], 20000 + number), (hosts[1], port)]
        self.vlans = vlans

    def packet(self, sender, protocol, transport, ttl=64):
        return ip(self.ends[sender][0], self.ends[not sender][0], protocol, transport, ttl)

    def emit(self, packet, **options):
        self.frames.append(ethernet(packet, vlans=self.vlans, **options))


class Datagrams(Flow):
    def datagram(self, payload=b"\x80" + bytes(99), sender=CLIENT):
        return self.packet(sender, UDP, udp(self.ends[sender][1], self.ends[not sender][1], payload))

    def chat(self, rounds=8, payload=b"\x80" + bytes(99)):
        for _ in range(rounds):
            self.emit(self.datagram(payload))
            self.emit(self.datagram(payload, SERVER))
        return self


class Connection(Flow):
    def open(self, clock=None):
        self.next = [1000, 900000]
        self.clock = clock
        self.send(CLIENT, flags=SYN, ack=-self.next[SERVER], options=b"\1\1\4\2")
        self.send(SERVER, flags=SYN | ACK, options=b"\1\1\4\2")
        self.send(CLIENT)
        return self

    def send(self, sender, data=b"", *, flags=ACK, seq=0, ack=0, window=60000, options=b"", **odd):
        """`seq` and `ack` count from what is expected. Only a segment at the expected place moves that on."""
        if self.clock is not None:
            self.clock += 1
            options += struct.pack("!BBBBII", 1, 1, 8, 10, odd.get("stamp", self.clock), self.clock - 1)
        numbers = (self.next[sender] + seq, self.next[not sender] + ack)
        ports = (self.ends[sender][1], self.ends[not sender][1])
        size = (20 + len(options)) << 2
        header = struct.pack("!HHIIBBHHH", *ports, *numbers, size, flags, window, 0, odd.get("urgent", 0))
        packet = self.packet(sender, TCP, header + options + data, odd.get("ttl", 64))
        if not odd.get("is_lost"):
            self.emit(odd.get("edit", bytes)(packet))
        if seq == 0 and not odd.get("stays"):
            self.next[sender] += len(data) + bool(flags & (SYN | FIN))

    def rest(self):
        """Bare ACKs, with which both directions come to take the short path."""
        for sender in (CLIENT, SERVER) * 3:
            self.send(sender)
        return self

    def chat(self, rounds=4, data=encrypted(200)):  # noqa: B008
        for sender in (CLIENT, SERVER) * rounds:
            self.send(sender, data)
            self.send(not sender)
        return self

    def hellos(self):
        self.send(CLIENT, client_hello("a.example"))
        self.send(SERVER, server_hello())
        return self

    def tls(self):
        return self.hellos().chat()

    def past_depth(self):
        return self.chat(DEPTH // 1400 + 8, bytes(1400))


class Flows:
    """Makes flows that each have a port of their own."""

    def __init__(self, quic_handshake):
        self.frames = []
        self.quic_handshake = quic_handshake
        self.count = 0

    def make(self, kind, port, **options):
        self.count += 1
        return kind(self.frames, self.count, port, **options)

    def udp(self, port=7000, **options):
        return self.make(Datagrams, port, **options).chat()

    def tcp(self, port=443, clock=None, **options):
        return self.make(Connection, port, **options).open(clock)

    def quic(self):
        flow = self.make(Datagrams, 443)
        for sender, payload in self.quic_handshake:
            flow.emit(flow.datagram(payload, sender))
        return flow.chat(payload=b"\x40" + bytes(99))


IPV6 = ("fd00::1", "fd00::2")


@case
def usual_traffic_under_every_plain_layer(flows):
    for layers in ({}, {"hosts": IPV6}, {"vlans": [7]}, {"vlans": [0x88A80009, 7], "hosts": IPV6}):
        flow = flows.tcp(clock=1000, **layers).tls()
        flow.send(SERVER, encrypted(30) * 3 + encrypted(2000)[:900], ttl=9)
        flow.send(CLIENT)
        flow.send(SERVER, bytes(1100), ttl=200)
        flow.chat(30, encrypted(1400))
        flow.emit(flows.udp(**layers).datagram(), macs=bytes.fromhex("020000000004 020000000003"))


@case
def odd_network_headers(flows):
    for change in (
        lambda packet: resummed(replaced(packet, 0, b"\x55")),
        lambda packet: resummed(replaced(packet, 6, b"\x20")),
        lambda packet: replaced(packet, 10, b"\1\1"),
        lambda packet: replaced(packet, 26, bytes(2))[:-10],
    ):
        flow = flows.udp()
        flow.emit(change(flow.datagram()), ethertype=0x0800)
    flow = flows.udp()
    flow.emit(flow.datagram(), ethertype=0x88B5)
    flow = flows.udp(hosts=IPV6)
    flow.emit(replaced(flow.datagram(), 0, b"\x50"), ethertype=0x86DD)


@case
def odd_datagrams(flows):
    flow = flows.udp()
    flow.emit(flow.packet(CLIENT, UDP, udp(flow.ends[0][1], 7000, bytes(100))[:-10]))
    flow = flows.udp()
    flow.emit(flow.datagram()[:-1] + b"\1")
    flow = flows.udp(hosts=IPV6)
    flow.emit(replaced(flow.datagram(), 46, bytes(2)))


@case
def a_datagram_with_the_ends_of_a_connection(flows):
    connection = flows.tcp(7000).past_depth()
    flow = flows.make(Datagrams, 7000)
    flow.ends = connection.ends
    flow.chat()
    connection.rest()


@case
def a_tunnel_that_starts_late(flows):
    flow = flows.make(Datagrams, 4789).chat(payload=bytes(4))
    inner = ethernet(ip("10.7.0.1", "10.7.0.2", UDP, udp(1, 7001, bytes(333))))
    for _ in range(2):
        flow.emit(flow.datagram(b"\x08\0\0\0\0\0\1\0" + inner))
        flow.chat(payload=bytes(4))


@case
def odd_quic(flows):
    for payload in (b"", b"\x40", b"\xc0" + b"\xff" * 40):
        flow = flows.quic()
        flow.emit(flow.datagram(payload))


@case
def signatures_on_datagrams(flows):
    flow = flows.udp(7001)
    flow.emit(flow.datagram(bytes(333)))
    flow = flows.udp(7002).chat(60)
    flow.emit(flow.datagram(b"a needle"))
    flow = flows.udp(7005).chat(80)
    for at in range(10):
        flow.emit(flow.datagram((bytes(at) + b"NEEDLE").ljust(50)))
        flow.emit(flow.datagram((bytes(at) + b"long haystack").ljust(86 + 3 * at)))


@case
def a_tag_on_a_host(flows):
    flow = flows.udp(hosts=("10.8.0.1", "10.0.0.2"))
    flow.emit(flow.packet(CLIENT, 1, b"\x08" + bytes(7)))
    flow.chat()


@case
def a_flow_variable_that_changes_late(flows):
    flow = flows.tcp(7004).tls()
    flow.send(CLIENT, flags=ACK | ECE)
    flow.rest().chat()


@case
def odd_segments(flows):
    for odd in (
        {"flags": FIN | ACK},
        {"options": b"\1\1\2\2"},
        {"seq": 100},
        {"ack": -100, "window": 100},
        {"ack": 100},
        {"edit": lambda packet: replaced(packet, 36, b"\1\1")},
    ):
        flows.tcp(7000).past_depth().send(CLIENT, **odd)


@case
def data_that_was_acknowledged_before_it_came(flows):
    flow = flows.tcp(7000).past_depth()
    flow.send(CLIENT, ack=500)
    flow.send(SERVER)
    flow.send(SERVER, bytes(100))


@case
def data_past_the_window_and_its_acknowledgement(flows):
    flow = flows.tcp(7000).past_depth()
    for _ in range(45):
        flow.send(SERVER, bytes(1400))
    flow.send(CLIENT, ack=-45 * 1400)
    flow.send(CLIENT)


@case
def probes_of_a_closed_window(flows):
    flow = flows.tcp(7000).past_depth()
    flow.send(CLIENT, window=0)
    flow.send(SERVER, b"\0", stays=True)
    flow = flows.tcp().tls()
    flow.send(CLIENT, window=0)
    flow.send(SERVER, b"\x16", stays=True)
    flow.rest().chat()


@case
def a_keep_alive(flows):
    flow = flows.tcp(7000).past_depth()
    flow.send(CLIENT, seq=-1)
    flow.rest()


@case
def a_selective_acknowledgement(flows):
    flow = flows.tcp(7000).past_depth()
    for _ in range(3):
        flow.send(SERVER, bytes(100))
    flow.send(
        CLIENT, ack=-300, options=struct.pack("!BBBBII", 1, 1, 5, 10, *(flow.next[1] - n for n in (200, 100)))
    )
    flow.send(CLIENT, ack=-300)
    flow.rest()


@case
def odd_timestamps(flows):
    flows.tcp(7000, clock=1000).past_depth().send(CLIENT, stamp=5)
    flows.tcp(7000, clock=2**32 - 5000).past_depth().send(CLIENT, stamp=0)
    flows.tcp(7000, clock=1000, hosts=("10.9.0.1", "10.9.0.2")).past_depth()


@case
def an_urgent_byte_in_a_later_segment(flows):
    flow = flows.tcp(hosts=("10.10.0.1", "10.10.0.2")).tls()
    flow.send(SERVER, encrypted(200), flags=ACK | URG, urgent=250)
    flow.rest().chat()


@case
def clear_text_within_the_depth(flows):
    flow = flows.tcp(7003).chat(70, bytes(100))
    flow.send(CLIENT, bytes(1400) + b"nee")
    flow.send(CLIENT, b"dle" + bytes(1400))
    flow.rest()


@case
def a_response_that_is_acknowledged_in_parts(flows):
    flow = flows.tcp(80)
    flow.send(CLIENT, b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
    flow.send(SERVER, b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n" + bytes(900))
    for ack in (-500, -500, -500, 0):
        flow.send(CLIENT, ack=ack)
    flow.rest()


@case
def a_segment_that_the_sensor_never_sees(flows):
    flow = flows.tcp().tls()
    flow.send(SERVER, encrypted(5000)[:200])
    flow.rest()
    flow.send(SERVER, bytes(200), is_lost=True)
    flow.send(SERVER, bytes(200))
    flow.rest()


@case
def odd_records(flows):
    for record in (
        b"\x15\3\3" + sized(2, b"\2\x28" + bytes(24)),
        b"\x17\3\3\0\0" + encrypted(200),
        b"\x17\3\3\x50\0\0",
    ):
        flow = flows.tcp().tls()
        flow.send(SERVER, record)
        flow.rest()


@case
def records_that_are_cut_short(flows):
    heartbeat = b"\x18\3\3" + sized(2, bytes(195))
    for record, cut in ((encrypted(100), 3), (encrypted(300), 5), (heartbeat, 50)):
        flow = flows.tcp().tls().rest()
        for piece in (record[:cut], record[cut:]):
            flow.send(SERVER, piece)
            flow.rest()
        flow.chat()
    flow = flows.tcp().tls()
    flow.send(SERVER, encrypted(300))
    flow.send(CLIENT, ack=-297)
    flow.rest()


@case
def data_after_a_fatal_alert(flows):
    flow = flows.tcp().tls().rest()
    flow.send(SERVER, b"\x15\3\3" + sized(2, b"\2\x28"))
    for _ in range(3):
        flow.rest().chat()


@case
def a_record_of_sslv2_in_the_middle(flows):
    flow = flows.tcp().tls().rest()
    flow.send(SERVER, b"\x80\x09\x05" + bytes(8))
    flow.rest().chat()


@case
def protocol_detection_that_ends_on_a_bare_ack(flows):
    flow = flows.tcp(7000)
    flow.send(CLIENT, b"x" * 20)
    flow.send(SERVER)
    flow.send(SERVER, bytes(1400), is_lost=True)
    for _ in range(4):
        flow.send(SERVER, bytes(1400))
        flow.send(CLIENT)


@case
def handshakes_that_leave_something_to_do(flows):
    flow = flows.tcp()
    flow.send(CLIENT, client_hello("a.example"))
    flow.chat()
    flow.send(SERVER, b"\x17\3\1" + encrypted(200)[3:])
    flow.rest()

    flow = flows.tcp().hellos()
    for _ in range(4):
        flow.send(CLIENT, encrypted(200))
        flow.rest()
    flow.chat()

    for sender in (CLIENT, SERVER):
        flow = flows.tcp()
        flow.send(CLIENT, client_hello("a.example") + CHANGE_OF_CIPHER)
        flow.rest()
        flow.send(SERVER, server_hello() + encrypted(200))
        flow.rest()
        flow.send(sender, encrypted(200))
        flow.rest()


def near_misses(quic_handshake):
    """Frames after their times. The last comes when its flow has timed out."""
    flows = Flows(quic_handshake)
    for each in CASES:
        each(flows)
    last = flows.udp().datagram()
    return [*((index / 10000, frame) for index, frame in enumerate(flows.frames)), (400, ethernet(last))]
