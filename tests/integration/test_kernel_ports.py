"""Kernel interfaces as they come: with super-packets, unfinished checksums and several RX cores."""

import struct
import sys
from itertools import product

import pytest

from harness.appliance import wait_for
from harness.frames import ACK, FIN, TCP, Conversation, address, plain
from harness.layers import tagged, vxlan
from harness.network import CLIENT, SERVER
from harness.nic import DRIVER, Wire, read_worker_log
from harness.web_server import content
from support import ATTACK

SIZES = """alert ip any any -> any any (msg:"too long for a wire"; dsize:>1460; sid:11;)
alert tcp any any -> any any (msg:"bad checksum"; tcpv4-csum:invalid; sid:12;)
alert tcp any any -> any any (msg:"bad checksum"; tcpv6-csum:invalid; sid:13;)
"""


def frames_received(network, host):
    return int(network.run(host, "cat", "/sys/class/net/eth0/statistics/rx_packets"))


def losses(summary):
    return [port[key] for port in summary["ports"] for key in ("rx_errors", "rx_missed") if port[key]]


@pytest.mark.parametrize("version", [4, 6])
def test_super_packets_are_inspected_as_a_wires_frames_and_leave_joined(inline, network, version):
    appliance = inline(SIZES)
    assert network.curl("/bytes/20000000", version=version, timeout=60) == content(20_000_000)
    summary = appliance.stop()
    assert summary["ports"][1]["received"] > 20_000_000 / 1460 > 3 * frames_received(network, network.client)
    assert (summary["ports"][1]["rx_errors"], appliance.events("alert")) == (0, [])


def test_joined_segments_are_cut_rightly_by_a_port_with_no_offloads(inline, network):
    network.run(network.sensor, "ethtool", "-K", "outside", "tso", "off", "gso", "off", "tx", "off")
    inline()
    for version in (4, 6):
        assert network.curl("/bytes/3000000", version=version) == content(3_000_000)
    assert frames_received(network, network.client) > 4000
    assert network.run(network.client, "nstat", "-asz", "TcpInCsumErrors").split()[-2] == "0"


UPLOAD = """import socket, sys
client = socket.create_connection((sys.argv[1], 9000), 5)
client.sendall(bytes(5000) + b"forbidden" + bytes(5000))
"""
COUNT = """import socket
connection, _ = socket.create_server(("", 9000)).accept()
connection.settimeout(3)
data = b""
try:
    while more := connection.recv(65536):
        data += more
finally:
    print(len(data))
"""


def listen(network, script, kind):
    server = network.start(network.server, sys.executable, "-c", script)
    wait_for(lambda: network.run(network.server, "ss", f"-Hl{kind}n", "sport = 9000"), "the server")
    return server


def test_an_attack_in_the_middle_of_a_super_packet_is_dropped(inline, network):
    appliance = inline('drop tcp any any -> any 9000 (content:"forbidden"; sid:1;)')
    server = listen(network, COUNT, "t")
    network.run(network.client, sys.executable, "-c", UPLOAD, SERVER[4])
    assert 1448 <= int(server.communicate()[0]) <= 5000
    assert appliance.stop()["outcomes"]["inspected_drop"] > 0


SEND_DATAGRAMS = """import socket, sys
client = socket.socket(type=socket.SOCK_DGRAM)
client.setsockopt(socket.SOL_UDP, 103, 1000)  # UDP_SEGMENT
data = b"".join(word.ljust(1000) for word in (b"one", b"forbidden", b"three")) + b"end"
client.sendto(data, (sys.argv[1], 9000))
"""
READ_DATAGRAMS = """import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("", 9000))
server.settimeout(20)
for _ in range(4):
    print(server.recv(65536).decode())
"""


def test_each_datagram_of_a_super_packet_is_inspected_by_itself(inline, network):
    appliance = inline('alert udp any any -> any 9000 (content:"forbidden"; depth:9; sid:1;)')
    server = listen(network, READ_DATAGRAMS, "u")
    network.run(network.client, sys.executable, "-c", SEND_DATAGRAMS, SERVER[4])
    assert server.communicate()[0].split() == [b"one", b"forbidden", b"three", b"end"]
    wait_for(lambda: appliance.events("alert"), "the alert")


@pytest.mark.parametrize("options", ["dstport 4789 udpcsum", "dstport 8472 noudpcsum"])
def test_super_packets_pass_in_a_tunnel_known_or_not(inline, network, options):
    for host, number, remote in ((network.client, 1, SERVER[4]), (network.server, 2, CLIENT[4])):
        network.run(
            host, *f"ip link add name over up type vxlan id 5 {options} remote {remote} dev eth0".split()
        )
        network.run(host, "ip", "address", "add", f"10.79.0.{number}/24", "dev", "over")
    appliance = inline()
    assert network.curl("http://10.79.0.2/bytes/3000000") == content(3_000_000)
    assert losses(appliance.stop()) == []


SEND_WITH_OFFLOADS = """import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.setsockopt(263, 15, 1)  # PACKET_VNET_HDR
for message in map(bytes.fromhex, sys.argv[1:]):
    wire.sendto(message, ("eth0", int.from_bytes(message[22:24])))
"""


def test_a_tagged_super_packet_gives_tagged_segments(make, network):
    appliance = make("", network.sensor, port=network.ports, suricata={"launch": False}).start()
    appliance.start_plain_worker("--log", appliance.folder / "seen")
    whole = bytearray(Conversation(wrap=tagged(7)).send(content(2500)))
    whole[54:56] = (int.from_bytes(whole[30:38] + struct.pack("!HH", TCP, 2520)) % 0xFFFF).to_bytes(2)
    offloads = struct.pack("=BBHHHH", 1, 1, 58, 1000, 38, 16)
    network.run(network.client, sys.executable, "-c", SEND_WITH_OFFLOADS, (offloads + whole).hex())
    appliance.settled(3)
    appliance.stop()
    flow = Conversation(wrap=tagged(7))
    expected = [flow.send(content(2500)[at : at + 1000]) for at in (0, 1000, 2000)]
    seen = [each.frame for each in read_worker_log(appliance.folder / "seen") if each.frame[12] == 0x81]
    # Each has an IP id of its own, and so another IP checksum.
    assert [frame[:22] + frame[30:] for frame in seen] == [frame[:22] + frame[30:] for frame in expected]


NOTHING_LEFT = bytes(10)
# Name -> the segment size, and whether the sender leaves the checksum to the NIC.
HANDOVERS = {"super-packet": (200, True), "frame": (0, True), "finished super-packet": (200, False)}


def with_wrong_checksum(frame, transport, segment_size, is_partial):
    """The frame with its offload header. `transport` is the offset of its innermost TCP header."""
    frame = frame[: transport + 16] + b"\x12\x34" + frame[transport + 18 :]
    kind = 0 if segment_size == 0 else 1 if frame[transport - 20] == 0x45 else 4
    place = (transport, 16) if is_partial else (0, 0)
    return struct.pack("=BBHHHH", is_partial, kind, transport + 20, segment_size, *place) + frame


@pytest.mark.parametrize(("mode", "lane"), [("ips", "on"), ("ips", "off"), ("inline-ids", "on")])
def test_a_wrong_checksum_from_a_local_sender_hides_no_attack(make, network, mode, lane):
    """A receiver on the same host never verifies an unfinished checksum, and the kernel replaces that of a
    super-packet. So Suricata must read all of these, as it does when it captures them itself."""
    appliance = make(ATTACK, network.sensor, mode=mode, port=network.ports, suricata={"fast_lane": lane})
    appliance.start()
    request = b"GET / HTTP/1.1\r\nX: " + b"x" * 500 + b"\r\n\r\nGET /attack HTTP/1.1\r\n\r\n"
    cases = [
        (name, version, flags, wrap)
        for name, version, flags, wrap in product(
            HANDOVERS, (4, 6), (ACK, ACK | FIN), (plain, tagged(7), vxlan())
        )
        if wrap is plain or name == "frame"
    ]
    messages = []
    for port, (name, version, flags, wrap) in enumerate(cases, 2000):
        flow = Conversation(address(1, version), address(2, version), port, wrap=wrap)
        messages += [NOTHING_LEFT + frame for frame in flow.handshake()]
        frame = flow.send(request, flags)
        messages.append(with_wrong_checksum(frame, len(frame) - len(request) - 20, *HANDOVERS[name]))
        messages.append(NOTHING_LEFT + flow.reply())
    network.run(network.client, sys.executable, "-c", SEND_WITH_OFFLOADS, *map(bytes.hex, messages))
    appliance.settled(len(messages))
    appliance.stop()
    alerted = {alert["src_port"] for alert in appliance.events("alert")}
    assert [case for port, case in enumerate(cases, 2000) if port not in alerted] == []


def test_each_rx_core_has_a_queue_and_gets_its_own_flows(inline, network):
    appliance = inline(ATTACK, cores={"rx": "0-1"}, failure={"worker_down": "pass"})
    for _ in range(2):
        for number in range(10, 18):
            network.run(network.client, "ip", "address", "replace", f"10.77.0.{number}/24", "dev", "eth0")
            assert network.curl("/bytes/100000", "--interface", f"10.77.0.{number}") == content(100_000)
        assert network.curl("/bytes/100000", version=6) == content(100_000)
        assert network.curl("/attack", timeout=1) is None
        network.replace_interface(network.client, "outside")
        wait_for(lambda: network.curl("/", timeout=1), "the new interface")
    summary = appliance.stop()
    assert [port["rx_queues"] for port in summary["ports"]] == [2, 2]
    assert summary["events"]["handed_over"] < 10 and losses(summary) == []


def test_frames_past_the_mtu_of_a_nic_that_would_send_them_are_named(make, network):
    nic = Wire(0)
    ports = [network.ports[0], {"name": "inside", "device": nic.device, "mtu": 1500}]
    appliance = make("", network.sensor, port=ports, dpdk=DRIVER, suricata={"launch": False}).start()
    for namespace, name in ((network.client, "eth0"), (network.sensor, "outside")):
        network.run(namespace, "ip", "link", "set", name, "mtu", "9000")
    network.send_frame(network.client, bytes(5000))
    appliance.wait_until(lambda status: status["ports"][0]["rx_errors"] == 1, "the long frame")
    assert "past a NIC's mtu" in appliance.ctl("status").stdout


def test_af_xdp_ports_forward_and_block_and_tell_of_unread_queues(make, network):
    network.stop_offloads()
    network.serve()
    appliance = make(ATTACK, network.sensor, port=network.xdp_ports()).start()
    assert network.curl("/bytes/3000000") == content(3_000_000)
    assert network.curl("/attack", timeout=1) is None
    assert [port["driver"] for port in appliance.status()["ports"]] == ["net_af_xdp"] * 2
    assert "neither inspected" not in appliance.ctl("health").stdout

    appliance.stop()
    network.run(network.sensor, "ethtool", "-L", "inside", "rx", "2")
    assert "inside has 2 RX queues and AF_XDP reads 1" in appliance.start().ctl("health").stdout
