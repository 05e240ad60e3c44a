"""Each keyword that the fast lane trusts, option by option, against stock Suricata.

Every signature has a port and a flow of its own, so that no other can keep its packets off the lane. It first
matches late in that flow, on one odd packet.
"""

import re
import struct
from dataclasses import dataclass, replace

import pytest

from harness.appliance import CHECKOUT
from harness.compare import REPEATABLE
from harness.frames import (
    ACK,
    ICMP,
    PSH,
    TCP,
    UDP,
    Conversation,
    checksum,
    ethernet,
    fragments,
    ip,
    write_pcap,
)
from harness.hellos import client_hello, encrypted, sized
from support import compare_with_stock, run

ENDS = {4: ("10.0.0.1", "10.0.0.2"), 6: ("fd00::1", "fd00::2")}
USUAL_SIZE, ODD_SIZE = 100, 333
ROUNDS = 10  # before the odd packet
MARKED = b"\x80marker\x02..end".ljust(ODD_SIZE, b"\0")


def rebuilt(packet, ip_edit=(0, b""), ip_options=b"", tcp_edit=(0, b""), tcp_options=b""):
    """An IPv4 packet with TCP in it. Each edit is an offset, and the bytes to put there."""
    segment = bytearray(packet[20:40] + tcp_options + packet[40:])
    segment[12] += len(tcp_options) << 2
    segment[16:18] = bytes(2)
    segment[tcp_edit[0] : tcp_edit[0] + len(tcp_edit[1])] = tcp_edit[1]
    segment[16:18] = checksum(packet[12:20] + struct.pack("!HH", TCP, len(segment)) + segment)
    header = bytearray(packet[:20] + ip_options)
    header[0] += len(ip_options) // 4
    header[2:4] = (len(header) + len(segment)).to_bytes(2)
    header[10:12] = bytes(2)
    header[ip_edit[0] : ip_edit[0] + len(ip_edit[1])] = ip_edit[1]
    header[10:12] = checksum(bytes(header))
    return bytes(header + segment)


def changed(**changes):
    return lambda packet: [ethernet(rebuilt(packet, **changes))]


def flipped(at):
    return lambda packet: [ethernet(packet[:at] + bytes([packet[at] ^ 1]) + packet[at + 1 :])]


def as_it_is(packet):
    return [ethernet(packet)]


def in_fragments(packet):
    return [ethernet(piece) for piece in fragments(packet, 48, int.from_bytes(packet[22:24]))]


def without_udp_checksum(packet):
    """The checksum moves to the payload, where the packet still adds up. IPv6 forbids a zero in its place."""
    return [
        ethernet(packet[:46] + bytes(2) + packet[48:52] + added(packet[52:54], packet[46:48]) + packet[54:])
    ]


def added(one, other):
    return ((int.from_bytes(one) + int.from_bytes(other)) % 0xFFFF).to_bytes(2)


def with_icmp(packet):
    version = packet[0] >> 4
    protocol, echo = (ICMP, 8) if version == 4 else (58, 128)
    return [ethernet(packet), ethernet(ip(*ENDS[version], protocol, struct.pack("!BBHHH", echo, 3, 0, 5, 6)))]


@dataclass
class Case:
    name: str  # in keywords.c
    keywords: str
    odd: object = as_it_is  # makes the odd packet's frames
    usual: object = as_it_is
    protocol: str = "tcp"
    version: int = 4
    record: bytes = encrypted(ODD_SIZE)  # the odd one
    then: str = ""  # what a second signature does at the odd packet
    first: str = ""  # and a third at the SYN
    from_server: bool = False


LOW_TTL = changed(ip_edit=(8, b"\7"))
SENT = len(client_hello("a.example")) + 60 + 2 * ROUNDS * USUAL_SIZE  # by the client, before the odd packet
OF_PACKETS = [
    Case("FLOW", "flow:only_frag;", in_fragments),
    Case("FLOW", "flow:established,only_frag;", in_fragments),
    Case("FLOW", "flow:no_frag; flowbits:isset,late;", usual=in_fragments, then="flowbits:set,late;"),
    *(
        Case("FLOW", f"flow:{option}; ttl:7;", LOW_TTL)
        for option in ("established", "stateless", "to_server", "from_client", "no_stream")
    ),
    *(Case("FLOW", f"flow:{way}; ttl:7;", LOW_TTL, from_server=True) for way in ("to_client", "from_server")),
    Case("FLOWBITS", "flowbits:isset,late;", then="flowbits:set,late;"),
    Case("FLOWBITS", "flowbits:isset,late; prefilter;", then="flowbits:set,late;"),
    Case("FLOWBITS", "flowbits:isset,never|late;", then="flowbits:set,late;"),
    Case("FLOWBITS", "flowbits:isnotset,early;", first="flowbits:set,early;", then="flowbits:unset,early;"),
    *(
        Case("FLOWINT", f"flowint:count,{test};", first="flowint:count,=,5;", then=f"flowint:count,{step},1;")
        for step, tests in (("+", ("==,6", "!=,5", ">,5", ">=,6")), ("-", ("<,5", "<=,4")))
        for test in tests
    ),
    Case("FLOWINT", "flowint:count,isset;", then="flowint:count,=,1;"),
    Case("FLOWINT", "flowint:count,notset; ttl:7;", LOW_TTL),
    Case("FLOWINT", "flowint:one,<,two;", first="flowint:one,=,1; flowint:two,=,1;", then="flowint:two,+,1;"),
    *(
        Case(
            name,
            f"flow:established; {keyword}:{test},{bit}{track};",
            first=first and f"{keyword}:{first},{bit}{track};",
            then=f"{keyword}:{then},{bit}{track};",
        )
        for name, keyword, tracks in (
            ("XBITS", "xbits", (",track ip_src", ",track ip_dst", ",track ip_pair")),
            ("HOSTBITS", "hostbits", (",src", ",dst")),
        )
        for number, track in enumerate(tracks)
        for test, first, then in (("isset", "", "set"), ("isnotset", "set", "unset"))
        for bit in [f"{keyword}_{test}_{number}"]
    ),
    *(
        Case("IPREP", f"iprep:{test}; ttl:7;", LOW_TTL)
        for test in ("src,known,>,10", "any,known,=,50", "src,known,isset", "dst,known,isnotset")
    ),
    Case("SAMEIP", "sameip; ttl:7;", LOW_TTL),
    Case("ACK", "tcp.ack:900002;", changed(tcp_edit=(8, (900002).to_bytes(4)))),
    Case("SEQ", f"tcp.seq:{1001 + SENT};"),
    Case("APP_LAYER_PROTOCOL", "app-layer-protocol:tls; ttl:7;", LOW_TTL),
    *(
        Case("APP_LAYER_PROTOCOL", f"app-layer-protocol:{test}; ttl:7;", LOW_TTL)
        for test in ("!http", "tls,final", "tls,to_server", "tls,to_client", "tls,either", "tls,direction")
    ),
    *(Case("DSIZE", f"dsize:{test};", protocol="udp") for test in (ODD_SIZE, ">330", "330<>340")),
    Case("FLAGS", "tcp.flags:AP;", changed(tcp_edit=(13, bytes([ACK | PSH])))),
    Case("FLAGS", "tcp.flags:+E;", changed(tcp_edit=(13, bytes([ACK | 0x40])))),
    Case("FLAGS", "tcp.flags:*PC;", changed(tcp_edit=(13, bytes([ACK | 0xC8])))),
    Case("FLAGS", "tcp.flags:AP,CE;", changed(tcp_edit=(13, bytes([ACK | 0xC8])))),
    Case("FLOW_AGE", "flow.age:>0;"),
    Case("FLOW_BYTES", "flow.bytes:toserver,>2500;"),
    Case("FLOW_BYTES_TO_SERVER", "flow.bytes_toserver:>2500;"),
    Case("FLOW_BYTES_TO_CLIENT", "flow.bytes_toclient:>2000;"),
    *(Case("FLOW_PKTS", f"flow.pkts:{way},>12;") for way in ("toserver", "toclient", "either", "both")),
    Case("FLOW_PKTS_TO_SERVER", "flow.pkts_toserver:>22;"),
    Case("FLOW_PKTS_TO_CLIENT", "flow.pkts_toclient:>12;"),
    *(Case("FRAGBITS", f"fragbits:{bits};", changed(ip_edit=(6, b"\x40"))) for bits in ("D", "*DR")),
    Case("FRAGOFFSET", "fragoffset:0; ttl:7;", LOW_TTL),
    Case("ID", "id:77;", changed(ip_edit=(4, b"\0\x4d"))),
    Case("IPOPTS", "ipopts:rr;", changed(ip_options=bytes([7, 7, 4, 0, 0, 0, 0, 0]))),
    *(Case("STREAM_SIZE", f"stream_size:{end},>,1400;") for end in ("client", "server", "both", "either")),
    Case("TCPMSS", "tcp.mss:500;", changed(tcp_options=struct.pack("!BBH", 2, 4, 500))),
    Case("TCP_WSCALE", "tcp.wscale:9;", changed(tcp_options=bytes([1, 3, 3, 9]))),
    *(Case("TOS", f"tos:{test};", changed(ip_edit=(1, b"\x08"))) for test in ("8", "!0")),
    *(Case("TTL", f"ttl:{test};", LOW_TTL) for test in ("7", "<8", "6-8")),
    Case("VLAN_ID", "vlan.id:0;", lambda packet: [ethernet(packet, vlans=[0])]),
    Case("VLAN_LAYERS", "vlan.layers:1;", lambda packet: [ethernet(packet, vlans=[0])]),
    *(Case("WINDOW", f"tcp.window:{n};", changed(tcp_edit=(14, b"\xf0\0"))) for n in ("61440", "!65535")),
    Case("IPV4_CSUM", "ipv4-csum:invalid;", flipped(10)),
]
OF_PAYLOADS = [
    *(
        ("CONTENT", f'content:"marker"; {option}')
        for option in ("", "nocase;", "offset:1; depth:6;", 'content:"end"; distance:3; within:3;')
    ),
    ("CONTENT", 'content:"|80|marker"; startswith;'),
    ("CONTENT", 'content:"|00 00|"; endswith;'),
    ("CONTENT", 'content:!"usual";'),
    ("CONTENT", 'dsize:333; prefilter; content:"marker";'),
    ("PCRE", 'pcre:"/MARK.R/i";'),
    ("PCRE", 'pcre:!"/usual/";'),
    ("PCRE", 'content:"mark"; pcre:"/^er/R";'),
    ("PCRE", 'pcre:"/(mark)er/,flow:word";'),
    ("BYTETEST", "byte_test:1,=,2,7;"),
    ("BYTETEST", "byte_extract:1,7,two; byte_test:1,=,two,7; dsize:>200;"),
    ("BYTEJUMP", 'byte_jump:1,7; content:"end"; within:3;'),
    ("ISDATAAT", "isdataat:200;"),
    ("ISDATAAT", 'content:"end"; isdataat:!400,relative;'),
]
OF_TLS = [
    ("ABSENT", "tls.alpn; absent;"),
    ("BSIZE", "tls.sni; bsize:9;"),
    ("CONTENT", 'tls.sni; content:"a.example";'),
    ("CONTENT", 'tls.sni; content:!"b.example";'),
    ("PCRE", 'tls.sni; pcre:"/example/";'),
    ("SSL_VERSION", "ssl_version:tls1.2;"),
    ("SSL_VERSION", "ssl_version:!sslv3;"),
    ("TLS_VERSION", "tls.version:1.2;"),
]
OF_CERTIFICATES = [
    ("TLS_CHAIN_LEN", "tls.cert_chain_len:1;"),
    ("TLS_ISSUERDN", 'tls.issuerdn:"CN=a.example";'),
    ("TLS_SUBJECT", 'tls.subject:"CN=a.example";'),
    ("TLS_SUBJECT", 'tls.subject:!"CN=b.example";'),
    *(
        ("TLS_NOTAFTER", f"tls_cert_notafter:{test};")
        for test in (">2001-01-01", "<2099-01-01", "2001-01-01<>2099-01-01")
    ),
    ("TLS_NOTBEFORE", "tls_cert_notbefore:>2001-01-01;"),
]


def beside_tls(case):
    """Suricata then tries the signature on the transaction. After the handshake, it does so only for one
    that a packet's prefilter has picked."""
    keywords = case.keywords
    if case.name == "FLOW":
        keywords = keywords.replace(";", "; prefilter;", 1)
    elif "prefilter" not in keywords:
        keywords = f"flow:established; prefilter; {keywords}"
    return replace(case, keywords=f"{keywords} tls.version:1.2;", protocol="tls")


ALLOWED_BESIDE_TLS = {"FLOW", "FLOWBITS", "FLOWINT", "STREAM_SIZE", "IPV4_CSUM"}
LATE = {"then": "flowbits:set,late;"}
CASES = [
    *OF_PACKETS,
    *(
        beside_tls(case)
        for case in OF_PACKETS
        if case.name in ALLOWED_BESIDE_TLS and "ttl" not in case.keywords
    ),
    *(Case(name, keywords, protocol="udp") for name, keywords in OF_PAYLOADS),
    *(
        Case(name, f"flowbits:isset,late; prefilter; {keywords}", protocol="tls", **LATE)
        for name, keywords in OF_TLS
    ),
    *(
        Case(name, f"flow:only_frag; prefilter; {keywords}", in_fragments, protocol="tls")
        for name, keywords in OF_TLS
    ),
    *(
        Case(name, f"flowbits:isset,late; prefilter; {keywords}", protocol="tls", from_server=True, **LATE)
        for name, keywords in OF_CERTIFICATES
    ),
    Case("FLOW", "flow:not_established; dsize:333;", protocol="udp"),
    Case("FLOWVAR", 'flowvar:word,"mark";', protocol="udp", then='pcre:"/(mark)er/,flow:word";'),
    Case("SSL_STATE", "flowbits:isset,late; prefilter; ssl_state:!client_hello;", protocol="tls", **LATE),
    Case("APP_LAYER_EVENT", "app-layer-event:tls.invalid_record_length;", record=b"\x17\3\3\xff\xff"),
    Case("TCPV4_CSUM", "tcpv4-csum:invalid;", flipped(36)),
    Case("TCPV4_CSUM", "tcpv4-csum:valid; ttl:7;", LOW_TTL),
    Case("TCPV6_CSUM", "tcpv6-csum:invalid;", flipped(56), version=6),
    Case("UDPV4_CSUM", "udpv4-csum:invalid;", flipped(26), protocol="udp"),
    Case("UDPV6_CSUM", "udpv6-csum:invalid;", flipped(46), protocol="udp", version=6),
    Case("UDPV6_CSUM", "udpv6-csum:invalid;", without_udp_checksum, protocol="udp", version=6),
    Case("ICMPV4_CSUM", "icmpv4-csum:valid;", with_icmp, protocol="ip"),
    Case("ICMPV6_CSUM", "icmpv6-csum:valid;", with_icmp, protocol="ip", version=6),
    Case("ITYPE", "itype:8;", with_icmp, protocol="ip"),
    Case("ICODE", "icode:3;", with_icmp, protocol="ip"),
    Case("ICMP_ID", "icmp_id:5;", with_icmp, protocol="ip"),
    Case("ICMP_SEQ", "icmp_seq:6;", with_icmp, protocol="ip"),
]


def rules_of(case, number):
    """The signature's id is the port of both ends."""
    ports = f"{number + (case.name == 'SAMEIP')} -> any {number}"
    client, server = ENDS[case.version]
    source = server if case.from_server or case.name == "SAMEIP" else client
    header = "ip any any -> any any" if case.protocol == "ip" else f"{case.protocol} {source} {ports}"
    carrier = "udp" if case.protocol == "udp" else "tcp"
    rules = [f"alert {header} ({case.keywords} sid:{number};)"]
    if case.then:
        trigger = f"dsize:{ODD_SIZE};" if carrier == "udp" else "ttl:7;"
        rules.append(f"alert {carrier} any {ports} ({trigger} {case.then} noalert; sid:1{number};)")
    if case.first:
        rules.append(f"alert tcp any {ports} (flags:S; {case.first} noalert; sid:2{number};)")
    return "".join(f"{rule}\n" for rule in rules)


def handshake_record(kind, body):
    return b"\x16\3\3" + sized(2, bytes([kind]) + sized(3, body))


def frames_of(case, number, certificate):
    client, server = ENDS[case.version]
    is_udp = case.protocol == "udp"
    flow = Conversation(
        server if case.name == "SAMEIP" else client,
        server,
        number + (case.name == "SAMEIP"),
        number,
        UDP if is_udp else TCP,
    )
    frames = []
    if not is_udp:
        hello = b"\3\3" + bytes(32) + sized(1, b"") + b"\xc0\x2f\0" + sized(2, b"")
        finish = b"\x14\3\3\0\1\1" + b"\x16\3\3" + sized(2, bytes(40))
        frames += [
            *flow.handshake(),
            flow.send(client_hello("a.example").replace(b"\2\3\4", b"\2\3\3")),
            flow.reply(handshake_record(2, hello) + handshake_record(11, sized(3, sized(3, certificate)))),
            flow.send(handshake_record(16, b"") + finish),
            flow.reply(finish),
        ]
    odd = MARKED if is_udp else case.record
    usual = b"\x80usual".ljust(USUAL_SIZE, b".") if is_udp else encrypted(USUAL_SIZE)
    odd_shape = LOW_TTL if case.then and not is_udp else case.odd
    for turn in range(ROUNDS + 4):
        shape, payload = (odd_shape, odd) if turn == ROUNDS else (case.usual, usual)
        frames += shape(flow.packet(case.from_server, payload))
        if not is_udp:
            frames.append(ethernet(flow.packet(not case.from_server, usual)))
            # In ids, a transaction is inspected at the sender's next packet.
            repeats = case.protocol == "tls" and not case.then
            frames += (shape if repeats else case.usual)(flow.packet(case.from_server, usual))
    return frames


def test_every_keyword_that_the_lane_trusts_has_a_case():
    source = (CHECKOUT / "plugins/suricata/internals/lane/keywords.c").read_text()
    assert set(re.findall(r"case DETECT_(\w+):", source)) == {case.name for case in CASES}


@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_each_keyword_and_option_gives_stock_suricatas_alerts(make, tmp_path, mode):
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a.example -outform DER"
    run(*request.split(), "-keyout", tmp_path / "key", "-out", tmp_path / "certificate", check=True)
    certificate = (tmp_path / "certificate").read_bytes()
    cases = dict(enumerate(CASES, 10000))
    frames = [frame for number, case in cases.items() for frame in frames_of(case, number, certificate)]
    rules = "".join(rules_of(case, number) for number, case in cases.items())
    capture = write_pcap(tmp_path / "in.pcap", frames, gap=0.03)

    (tmp_path / "categories").write_text("1,known,Known\n")
    (tmp_path / "reputation").write_text(f"{ENDS[4][0]},1,50\n")
    (tmp_path / "more.yaml").write_text(
        f"%YAML 1.1\n---\nreputation-categories-file: {tmp_path}/categories\n"
        f"reputation-files: [{tmp_path}/reputation]\n"
    )

    settings = [
        "app-layer.error-policy=ignore",
        # With fewer groups than ports, a flow would have the signatures of others among its candidates.
        "detect.profile=custom",
        *(f"detect.custom-values.{way}-groups={2 * len(cases)}" for way in ("toserver", "toclient")),
    ]
    options = [*REPEATABLE, "--init-errors-fatal", *(word for each in settings for word in ("--set", each))]
    options += ["--include", tmp_path / "more.yaml"]
    lane, stock = compare_with_stock(make, capture, rules, mode, options)
    alerted = {event["alert"]["signature_id"] for event in stock if "alert" in event}
    assert [case.keywords for number, case in cases.items() if number not in alerted] == []
    assert lane["packets"] > len(frames) / 4
