"""Seeded traffic with everything in it that could make the fast lane differ from Suricata."""

import random
import re
import struct

from harness.frames import ACK, FIN, PSH, RST, SYN, TCP, UDP, ethernet, fragments, ip, plain, udp
from harness.hellos import client_hello, server_hello, sized
from harness.layers import gre, ip_in_ip, tagged, vxlan

URG, ECE = 0x20, 0x40
MARKERS = [b"needle", b"haystack", b"id=4711;", b"tag-me", b"count-me"]
WRAPPERS = [
    *[plain] * 4,
    tagged(7),
    tagged(0x88A80009, 7),
    vxlan(),
    ip_in_ip(6),
    lambda packet, reply: gre(0, 0x0800 if packet[0] >> 4 == 4 else 0x86DD, packet, reply),
]

# PORT stands for one server port, so that the other flows still take the lane.
AWKWARD = [
    "tcp any PORT -> any any (dsize:<40; flow:established;",
    "tcp any any -> any any (dsize:777;",
    "udp any any -> any any (dsize:333<>340;",
    "tcp any any -> any any (window:0;",
    "tcp any any -> any any (window:1024; flags:A;",
    "tcp any any -> any any (flags:PA; ttl:<9;",
    "tcp any any -> any any (flags:E+; prefilter;",
    "tcp any any -> any PORT (stream_size:server,>,9000; stream_size:server,<,12000;",
    "tcp any any -> any any (flow.bytes_toclient:20000-22000;",
    "ip any any -> any any (flow.pkts_toserver:17;",
    "tcp any any -> any any (flow.age:>1; dsize:>1390; ttl:8;",
    "tcp any PORT -> any any (flow:established; dsize:>1000; flowint:big,+,1; noalert;",
    "tcp any any -> any any (flowint:big,==,9;",
    'ip any any -> any any (content:"count-me"; flowint:marks,+,1; noalert;',
    "ip any any -> any any (flowint:marks,>,1; flowbits:isnotset,told; flowbits:set,told;",
    'ip any any -> any any (content:"tag-me"; tag:session,5,packets;',
    "tcp any any -> any any (ttl:7; tag:host,4,packets,src;",
    "tcp any any -> any PORT (flow:established; threshold:type both, track by_src, count 20, seconds 60;",
    'tcp any any -> any any (content:"needle"; threshold:type limit, track by_flow, count 2, seconds 60;',
    'udp any any -> any PORT (content:!"|40|"; depth:1; dsize:>1200;',
    'tcp any PORT -> any any (content:!"e"; flow:established;',
    'ip any any -> any any (pcre:"/id=[0-9]{4}/";',
    'tcp any any -> any any (pcre:"/^\\x17\\x03\\x03\\x00/";',
    'tcp any any -> any any (content:"haystack"; byte_extract:1,0,next,relative;'
    " byte_test:1,>,next,0,relative;",
    'udp any any -> any any (content:"needle"; xbits:set,seen,track ip_pair;',
    "tcp any any -> any PORT (xbits:isset,seen,track ip_pair; dsize:>1300;",
    'tcp any any -> any PORT (tcp.hdr; content:"|05 0a|"; offset:20;',
    'tls any any -> any any (tls.sni; content:"host3"; flowbits:set,three;',
    "tls any any -> any any (flowbits:isset,three; dsize:>1380; ttl:8;",
    "tls any any -> any any (app-layer-event:tls.invalid_record_version; flowint:big,>,3;",
    "tls any any -> any 8443 (app-layer-event:tls.invalid_record_version; stream_size:server,>,20000;",
    "tls any any -> any any (ssl_state:client_hello;",
    "tls any any -> any 8443 (ssl_version:tls1.3; stream_size:client,>,9000;",
    "ssh any any -> any any (flow:established; dsize:>1200; ttl:<9;",
    'ssh any any -> any any (pcre:"/needle/";',
    'quic any any -> any any (content:"haystack";',
    "quic any any -> any any (quic.version; bsize:>0;",
    "tcp any any -> any any (app-layer-protocol:failed; dsize:>1399;",
]
# With their scales: usual, too small for what is in flight, and a GiB.
WINDOWS = [(16000, 2), (16000, 2), (16000, 2), (3000, 1), (9000, 0), (65535, 14)]
PORTS = [443, 8443, 22, 80, 7000]


def narrowed(rule, port):
    """A signature that tests each packet keeps all that fit its header off the short path."""
    if not re.search(r"ttl:|window:|flow\.|stream_size:|pcre:|content:!|tcp.hdr|xbits:isset", rule):
        return rule
    return rule.replace("any any -> any any", "any any <> any PORT").replace("PORT", str(port))


def awkward_rules(chance, action, is_narrow, first_sid=1):
    """Two thirds of them, and of those some with `action`."""
    port = chance.choice(PORTS[1:])
    rules = [narrowed(rule, port) for rule in AWKWARD] if is_narrow else AWKWARD
    return "".join(
        f"{action if chance.random() < 0.15 else 'alert'} "
        f"{rule.replace('PORT', str(chance.choice(PORTS)))} sid:{sid};)\n"
        for sid, rule in enumerate(rules, first_sid)
        if chance.random() < 2 / 3
    )


class Flow:
    def __init__(self, chance, number, port):
        self.chance = chance
        prefix = "fd00::" if chance.random() < 0.3 else "10.0.0."
        self.ends = [(f"{prefix}{10 + number % 7}", 20000 + number), (f"{prefix}{100 + number % 3}", port)]
        self.wrap = chance.choice(WRAPPERS)
        self.roughness = chance.choice([0, 0.3, 1, 1])
        self.frames = []

    def happens(self, probability):
        return self.chance.random() < probability * self.roughness

    def noise(self, size):
        data = bytearray(self.chance.randbytes(size))
        for _ in range(size // 1400 + 1):
            marker = self.chance.choice(MARKERS)
            if size > len(marker) and self.chance.random() < 0.08:
                at = self.chance.randrange(size - len(marker))
                data[at : at + len(marker)] = marker
        return bytes(data)

    def emit(self, reply, protocol, transport, corrupt=False):
        ttl = self.chance.choice([7, 8, 8, 63]) if self.happens(0.04) else 64
        packet = ip(self.ends[reply][0], self.ends[not reply][0], protocol, transport, ttl)
        if corrupt:
            packet = packet[:-1] + bytes([packet[-1] ^ 0x55])
        if self.wrap is plain and len(packet) > 700 and self.happens(0.01):
            self.frames += map(ethernet, fragments(packet, 512, self.chance.randrange(1 << 16)))
        else:
            self.frames.append(self.wrap(packet, reply))


class Datagrams(Flow):
    def send(self, reply, payload):
        self.emit(reply, UDP, udp(self.ends[reply][1], self.ends[not reply][1], payload), self.happens(0.02))

    def chat(self, first_bytes):
        one_way = self.chance.random() < 0.2
        for _ in range(60):
            size = (
                self.chance.choice([0, 3, 12, 30, 335])
                if self.happens(0.05)
                else self.chance.randrange(40, 1350)
            )
            first = self.chance.randrange(256) if self.happens(0.02) else self.chance.choice(first_bytes)
            self.send(not one_way and self.chance.random() < 0.7, bytes([first]) + self.noise(size))


class Connection(Flow):
    def __init__(self, chance, number, port):
        super().__init__(chance, number, port)
        self.next = [
            (1 << 32) - chance.randrange(30000) if chance.random() < 0.4 else chance.getrandbits(32)
            for _ in "cs"
        ]
        self.clock = 1000 if chance.random() < 0.7 else None
        self.window, scale = chance.choice(WINDOWS)
        offers = bytes([2, 4, 5, 0xB4, 1, 1, 4, 2, 1, 3, 3, scale])
        self.segment(False, SYN, ack=0, options=offers)
        self.next[0] += 1
        self.segment(True, SYN | ACK, options=offers)
        self.next[1] += 1
        self.segment(False)

    def segment(
        self, reply, flags=ACK, data=b"", seq=None, ack=None, window=None, options=b"", corrupt=False
    ):
        if self.clock:
            self.clock += 1
            options += struct.pack(
                "!BBBBII", 1, 1, 8, 10, 5 if self.happens(0.004) else self.clock, self.clock - 1
            )
        numbers = [
            (own if given is None else given) % (1 << 32)
            for given, own in ((seq, self.next[reply]), (ack, self.next[not reply]))
        ]
        ports = (self.ends[reply][1], self.ends[not reply][1])
        window = self.window if window is None else window
        header = struct.pack(
            "!HHIIBBHHH", *ports, *numbers, (20 + len(options)) << 2, flags, window, 0, bool(flags & URG)
        )
        self.emit(reply, TCP, header + options + data, corrupt)

    def disturb(self, reply, start, piece):
        """Between two segments."""
        if self.happens(0.015):
            self.segment(reply, data=piece, seq=start)
        if self.happens(0.015):
            self.segment(reply, data=self.noise(len(piece)), seq=start - self.chance.choice([0, 100, 9000]))
        if self.happens(0.01):
            self.segment(not reply, window=0)
            self.segment(reply, data=b"\0")
            self.segment(not reply, window=0)
            self.segment(not reply)
        if self.happens(0.01):
            self.segment(reply, seq=self.next[reply] - 1)
            self.segment(not reply)
        if self.happens(0.006):
            self.segment(not reply, ack=self.next[reply] + self.chance.choice([500, 1 << 20, -(1 << 20)]))
        if self.happens(0.004):
            self.segment(reply, data=piece, seq=start + (1 << 20))
        if self.happens(0.004):
            self.segment(reply, RST | ACK, seq=self.next[reply] + self.chance.choice([0, 1 << 24]))

    def say(self, reply, data):
        late = []
        while data:
            size = self.chance.choice([1, 3, 30, 777, 1400, 1400, 1400, 1400, 1400, 1400])
            start, piece, data = self.next[reply], data[:size], data[size:]
            self.next[reply] += len(piece)
            if self.happens(0.04):
                late.append((start, piece))
                if self.chance.random() < 0.5:
                    self.segment(reply, data=piece, seq=start, corrupt=True)
            elif not self.happens(0.002):
                flags = ACK | self.chance.choice([0, 0, PSH]) | (URG if self.happens(0.002) else 0)
                self.segment(reply, flags, piece, start)
            if late and self.chance.random() < 0.6 and data:
                sack = struct.pack("!BBBBII", 1, 1, 5, 10, start % (1 << 32), self.next[reply] % (1 << 32))
                self.segment(not reply, ack=late[0][0], options=sack)
                continue
            while late:
                seq, again = late.pop()
                self.segment(reply, data=again, seq=seq)
            if self.chance.random() < 0.5 or not data:
                window = 1024 if self.happens(0.02) else self.window - self.chance.choice([0, 0, 1000])
                self.segment(not reply, ACK | (ECE if self.happens(0.02) else 0), window=window)
            self.disturb(reply, start, piece)

    def chat(self, message):
        for _ in range(self.chance.randrange(4, 12)):
            reply = self.chance.random() < 0.7
            self.say(reply, message(self.chance.choice([20, 900, 5000, 16000])))

    def record(self, size):
        kind = self.chance.choice([24, 24, 24, 21, 22, 20, 99]) if self.happens(0.08) else 23
        body = self.noise(size if kind == 23 else self.chance.choice([2, 19, 40, 900]))
        return bytes([kind, 3, 3]) + sized(2, b"" if self.happens(0.004) else body)

    def tls(self, number):
        self.say(False, client_hello(f"host{number % 5}.example"))
        # Without a change of cipher, the parser goes on reading handshake records.
        self.say(True, server_hello()[: -6 if self.chance.random() < 0.2 else None] + self.record(700))
        self.chat(lambda size: self.record(size) + (self.record(30) if self.chance.random() < 0.3 else b""))

    def ssh(self):
        for reply in (False, True):
            self.say(reply, b"SSH-2.0-OpenSSH_9.2\r\n")
        for reply in (False, True):
            self.say(reply, struct.pack("!IBB", 12, 10, 21) + bytes(10))
        self.chat(self.noise)

    def http(self):
        for number in range(3):
            body = self.noise(self.chance.choice([300, 30000]))
            self.say(False, b"GET /%d HTTP/1.1\r\nHost: a.example\r\n\r\n" % number)
            self.say(True, b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body)

    def close(self):
        if self.chance.random() < 0.7:
            for reply in (False, True):
                self.segment(reply, FIN | ACK)
                self.next[reply] += 1
            self.segment(False)


def make_flow(chance, number, quic_handshake):
    kind = chance.choice(["tls", "tls", "tls", "tls", "ssh", "http", "tcp", "quic", "udp"])
    if kind in ("quic", "udp"):
        flow = Datagrams(chance, number, 443 if kind == "quic" else 7000)
        for reply, payload in quic_handshake[: chance.choice([1, 9, 9]) if kind == "quic" else 0]:
            flow.send(reply, payload)
        flow.chat(range(0x40, 0x80) if kind == "quic" else [0x80])
        return flow.frames
    flow = Connection(
        chance, number, {"tls": chance.choice([443, 8443]), "ssh": 22, "http": 80, "tcp": 7000}[kind]
    )
    {
        "tls": lambda: flow.tls(number),
        "ssh": flow.ssh,
        "http": flow.http,
        "tcp": lambda: flow.chat(flow.noise),
    }[kind]()
    flow.close()
    return flow.frames


def rough_traffic(seed, quic_handshake, flows=120):
    """The flows' frames, interleaved."""
    chance = random.Random(seed)
    timed = []
    for number in range(flows):
        frames = make_flow(chance, number, quic_handshake)
        timed += zip(sorted(chance.random() for _ in frames), frames, strict=True)
    return [frame for _, frame in sorted(timed)]
