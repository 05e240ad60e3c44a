"""Kernel interfaces as hosts have them: raw IP, loopback, changing MTUs, tags, bridges and silent taps."""

import fcntl
import io
import json
import os
import signal
import socket
import struct
import time
from contextlib import suppress

import pytest

from harness.appliance import wait_for
from harness.frames import TCP, UDP, Conversation, address, ethernet, plain
from harness.layers import labels, tagged
from harness.network import SERVER, Network
from harness.nic import read_worker_log
from harness.web_server import content
from scenario.wire import socket_in
from support import ATTACK

NO_SURICATA = {"launch": False}
EVERY_PROTOCOL = 3
SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING = 263, 8, 23
TUNSETIFF, TUNSETLINK = 0x400454CA, 0x400454CD


def link(network, name):
    return json.loads(network.run(network.sensor, "ip", "-json", "link", "show", name))[0]


def ip(network, words, namespace=None):
    network.run(namespace or network.sensor, "ip", *words.split())


def set_mtus(network, mtu):
    for host, port in ((network.client, "outside"), (network.server, "inside")):
        ip(network, f"link set eth0 mtu {mtu}", host)
        ip(network, f"link set {port} mtu {mtu}")


def listener(make, network, device, rules="", **config):
    return make(rules, network.sensor, mode="ids", port=[{"device": device}], **config)


def make_tun(cleanup, network, hardware_type=None):
    """What is written to the result arrives on tun0, after a header with its offloads."""
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{network.sensor}") as there:
        os.setns(there)
        try:
            tun = cleanup.enter_context(io.FileIO("/dev/net/tun", "r+"))
        finally:
            os.setns(home)
    fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", b"tun0", 0x5001))
    if hardware_type:
        fcntl.ioctl(tun, TUNSETLINK, hardware_type)
    return tun


class FarEnd:
    """A packet socket on a host's eth0."""

    def __init__(self, cleanup, host):
        self.socket = cleanup.enter_context(socket_in(host, socket.AF_PACKET, socket.SOCK_RAW))
        for option in (PACKET_AUXDATA, PACKET_IGNORE_OUTGOING):
            self.socket.setsockopt(SOL_PACKET, option, 1)
        self.socket.bind(("eth0", EVERY_PROTOCOL))
        self.frames = []

    def received(self):
        """All frames so far, with the tags that the kernel took off."""
        with suppress(BlockingIOError):
            while True:
                frame, ((_, _, details),), _, _ = self.socket.recvmsg(70000, 64, socket.MSG_DONTWAIT)
                tag, tag_type = struct.unpack_from("=HH", details, 16)
                self.frames.append(
                    frame[:12] + struct.pack("!HH", tag_type, tag) * bool(tag_type) + frame[12:]
                )
        return self.frames


def test_attacks_on_a_tun_interface_are_found(make, network, cleanup):
    tun = make_tun(cleanup, network)
    appliance = listener(make, network, "tun0", ATTACK, cores={"rx": "0-1"}).start()
    packets = [
        packet
        for version in (4, 6)
        for packet in Conversation(
            address(1, version), address(2, version), wrap=lambda packet, _: packet
        ).http("/attack")
    ]
    for packet in packets:
        tun.write(bytes(10) + packet)
    appliance.settled(len(packets))
    appliance.stop()
    assert sorted(alert["ip_v"] for alert in appliance.events("alert")) == [4, 6]


def test_a_filter_on_a_tun_interface_reads_its_packets_as_raw_ip(make, network, cleanup):
    tun = make_tun(cleanup, network)
    ports = [{"device": "tun0", "filter": "udp port 7"}]
    appliance = make("", network.sensor, mode="ids", port=ports, suricata=NO_SURICATA).start()
    appliance.start_plain_worker("--log", appliance.folder / "seen")
    datagrams = [Conversation(server_port=port, protocol=UDP).packet(False) for port in (8, 7)]
    for datagram in datagrams:
        tun.write(bytes(10) + datagram)
    appliance.settled(1)
    appliance.stop()
    assert [each.frame[14:] for each in read_worker_log(appliance.folder / "seen")] == datagrams[1:]


def test_a_filter_that_raw_ip_cannot_have_is_refused_by_the_check(make, network, cleanup):
    make_tun(cleanup, network)
    results = [
        make("", network.sensor, mode="ids", port=[{"device": device, "filter": "not broadcast"}]).run(
            "--check"
        )
        for device in ("outside", "tun0")
    ]
    assert [result.returncode for result in results] == [0, 2]


def test_the_resets_of_a_tun_interface_reach_a_host_behind_another_interface(make, network, cleanup):
    tun = make_tun(cleanup, network)
    ip(network, "address add 10.77.0.9/24 dev inside")
    server = FarEnd(cleanup, network.server)
    rule = 'rejectdst tcp any any -> any any (content:"forbidden"; dsize:9; sid:3;)'
    make(rule, network.sensor, mode="ids", port=[{"device": "tun0", "reject_via": "inside"}]).start()
    flow = Conversation("192.0.2.1", SERVER[4], wrap=lambda packet, _: packet)
    for packet in [*flow.handshake(), flow.send(b"forbidden")]:
        tun.write(bytes(10) + packet)
    (reset,) = wait_for(
        lambda: [frame for frame in server.received() if frame[26:30] == socket.inet_aton("192.0.2.1")],
        "the reset",
    )
    assert reset[:6] == server.socket.getsockname()[4]


def start_with_burst(make, network, cleanup, **config):
    tun = make_tun(cleanup, network)
    ports = [{"device": "tun0", "burst": 20000}]
    appliance = make("", network.sensor, mode="ids", port=ports, suricata=NO_SURICATA, **config).start()
    return tun, appliance, appliance.start_plain_worker()


def test_a_burst_waits_for_the_worker_of_another_core_too(make, network, cleanup):
    config = {"cores": {"rx": "0,1"}, "failure": {"hung_timeout": "1h"}}
    tun, appliance, worker = start_with_burst(make, network, cleanup, **config)
    sent = 0
    # One core reads the interface, and the other owns some of these pairs.
    for number in range(6):
        packet = Conversation(address(number), protocol=UDP).packet(False, bytes(1000))
        before = appliance.status()["received"]
        worker.send_signal(signal.SIGSTOP)
        for _ in range(5000):
            tun.write(bytes(10) + packet)
        appliance.wait_until(lambda status, before=before: status["received"] > before, "the first packets")
        worker.send_signal(signal.SIGCONT)
        status = appliance.settled(sent := sent + 5000)
    assert status["events"]["handed_over"] > 0
    assert not {"shed", "handoff_full"} & status["causes"]["missed"].keys()


def test_long_frames_wait_in_a_burst_for_their_few_buffers(make, network, cleanup):
    config = {"failure": {"freeze_timeout": "1h"}}
    tun, appliance, worker = start_with_burst(make, network, cleanup, **config)
    worker.send_signal(signal.SIGSTOP)
    for number in range(200):
        tun.write(bytes(10) + Conversation(address(number), protocol=UDP).packet(False, bytes(12000)))
    appliance.wait_until(lambda status: status["received"] >= 128, "the buffers to run out")
    time.sleep(0.2)
    worker.send_signal(signal.SIGCONT)
    assert appliance.settled(200)["ports"][0]["rx_missed"] == 0


def test_a_burst_does_not_wait_for_a_hung_worker(make, network, cleanup):
    config = {"failure": {"freeze_timeout": "100ms", "hung_timeout": "200ms"}}
    tun, appliance, worker = start_with_burst(make, network, cleanup, **config)
    worker.send_signal(signal.SIGSTOP)
    for _ in range(2000):
        tun.write(bytes(10) + Conversation(protocol=UDP).packet(False))
    appliance.wait_until(lambda status: status["received"] >= 2000, "the port to be read")
    worker.send_signal(signal.SIGCONT)


def test_a_mirror_with_a_huge_mtu_gets_long_frames(make, network, cleanup):
    set_mtus(network, 65535)
    config = {"suricata": NO_SURICATA, "mirror": [{"devices": ["inside"]}]}
    listener(make, network, "outside", **config).start().start_plain_worker()
    client, server = FarEnd(cleanup, network.client), FarEnd(cleanup, network.server)
    client.socket.send(frame := Conversation(protocol=UDP).send(content(9000)))
    wait_for(lambda: frame in server.received(), "the copy")


def test_packets_of_raw_ip_become_ethernet_frames_whatever_their_size(make, network, cleanup):
    tun = make_tun(cleanup, network)
    appliance = listener(make, network, "tun0", suricata=NO_SURICATA).start()
    appliance.start_plain_worker("--log", appliance.folder / "seen")
    datagrams = [Conversation(protocol=UDP).packet(False, content(size)) for size in (0, 1472, 9000, 65507)]
    for datagram in datagrams:
        tun.write(bytes(10) + datagram)
    whole = Conversation().packet(False, content(2500))
    tun.write(struct.pack("=BBHHHH", 1, 1, 40, 1000, 20, 16) + whole)
    appliance.settled(len(datagrams) + 3)
    appliance.stop()
    seen = [each.frame for each in read_worker_log(appliance.folder / "seen")]
    assert seen[:4] == [ethernet(datagram, macs=bytes(12)) for datagram in datagrams]
    flow = Conversation()
    segments = [flow.packet(False, content(2500)[at : at + 1000]) for at in (0, 1000, 2000)]
    assert [(frame[23], frame[26:]) for frame in seen[4:]] == [(TCP, each[12:]) for each in segments]


@pytest.mark.parametrize(
    ("hardware_type", "mode", "message"),
    [(None, "ips", "can only be listened to"), (280, "ids", "carries neither Ethernet nor IP")],
)
def test_an_interface_that_cannot_serve_is_refused(make, network, cleanup, hardware_type, mode, message):
    make_tun(cleanup, network, hardware_type)
    ports = [{"device": "tun0", "peer": "inside"}, {"device": "inside"}]
    result = make("", network.sensor, mode=mode, port=ports).run()
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_a_download_over_loopback_is_seen_whole_and_once(make, network):
    ip(network, "link set lo up", network.server)
    network.serve()
    appliance = make("", network.server, mode="ids", port=[{"device": "lo"}]).start()
    download = ["curl", "-sf", "--noproxy", "*", "-o", "/dev/null", "http://127.0.0.1/bytes/3000000"]
    network.run(network.server, *download)
    appliance.wait_until(lambda status: status["ports"][0]["received_bytes"] > 3_000_000, "the download")
    (port,) = appliance.stop()["ports"]
    assert (port["mtu"], port["rx_errors"], port["rx_missed"]) == (65536, 0, 0)
    (flow,) = appliance.events("flow")
    assert 3_000_000 < flow["flow"]["bytes_toclient"] < 6_000_000


@pytest.mark.parametrize("mtu", [9000, 65535])
def test_an_mtu_that_is_raised_while_running_is_followed_and_kept(inline, network, mtu):
    appliance = inline('alert tcp any any -> any any (msg:"long"; dsize:>8900; sid:2;)\n' + ATTACK)
    set_mtus(network, mtu)
    appliance.wait_until(lambda status: [port["mtu"] for port in status["ports"]] == [mtu] * 2, "the MTUs")
    assert network.curl("/bytes/10000000", timeout=60) == content(10_000_000)
    network.start_curl("/attack", "-H", "X: " + "x" * 4000, timeout=60)
    appliance.wait_until(lambda status: status["outcomes"]["inspected_drop"], "the attack")
    assert [port["rx_errors"] for port in appliance.stop()["ports"]] == [0, 0]
    assert {alert["alert"]["signature_id"] for alert in appliance.events("alert")} == {1, 2}
    assert link(network, "outside")["mtu"] == mtu


def test_a_stopped_worker_that_holds_all_long_buffers_holds_up_no_short_frame(make, network, cleanup):
    appliance = listener(make, network, "outside", suricata=NO_SURICATA).start()
    worker = appliance.start_plain_worker()
    network.run(network.client, "sysctl", "-qw", "net.ipv6.conf.eth0.disable_ipv6=1")
    set_mtus(network, 20000)
    client = FarEnd(cleanup, network.client)
    worker.send_signal(signal.SIGSTOP)
    flows = [Conversation(address(number), protocol=UDP) for number in range(200)]
    before = appliance.status()["received"]
    for flow in flows:
        client.socket.send(flow.send(bytes(12000)))
    for flow in flows:
        client.socket.send(flow.send(b"short"))
    appliance.wait_until(
        lambda status: status["received"] - before + status["ports"][0]["rx_missed"] >= 400, "all frames"
    )
    assert appliance.status()["ports"][0]["rx_missed"] <= 200 - 128
    worker.send_signal(signal.SIGCONT)


def test_peers_whose_mtus_come_to_differ_are_named(make, network):
    appliance = make("", network.sensor, port=network.ports, suricata=NO_SURICATA).start()
    ip(network, "link set outside mtu 9000")
    problem = 'its MTU is 9000 and that of its peer "inside" is 1500'
    appliance.wait_until(lambda _: problem in appliance.ctl("health").stdout, "the problem")
    ip(network, "link set inside mtu 9000")
    appliance.wait_until(lambda _: "MTU" not in appliance.ctl("health").stdout, "the end of that")


@pytest.mark.parametrize("mtu", [1500, 9000])
def test_full_size_frames_cross_under_tags_and_labels(make, cleanup, mtu):
    network = cleanup.enter_context(Network(mtu))
    for host in (network.client, network.server):
        ip(network, f"link set eth0 mtu {mtu + 100}", host)
    appliance = make("", network.sensor, port=network.ports, suricata=NO_SURICATA).start()
    appliance.start_plain_worker()
    client, server = FarEnd(cleanup, network.client), FarEnd(cleanup, network.server)
    frames = [
        Conversation(protocol=UDP, wrap=wrap).send(content(mtu - 28))
        for wrap in (plain, tagged(5), tagged(0x88A8_0005), tagged(0x88A8_0005, 6), tagged(5, 6), labels)
    ]
    for frame in frames:
        client.socket.send(frame)
    wait_for(lambda: set(frames) <= set(server.received()), "the frames")
    assert [port["mtu"] for port in appliance.stop()["ports"]] == [mtu] * 2
    assert link(network, "outside")["mtu"] == mtu


ARP_FOR_THE_SENSOR = ethernet(
    bytes.fromhex("0001 0800 06 04 0001 020000000001 c0000202 000000000000 c0000201"),
    0x0806,
    macs=bytes.fromhex("ffffffffffff 020000000001"),
)


def with_ipv6_and_down(network):
    ip(network, "link set outside down")
    network.run(network.sensor, "sysctl", "-qw", "net.ipv6.conf.outside.disable_ipv6=0")


def speech_of(network, name):
    switch = network.run(network.sensor, "sysctl", "-n", f"net.ipv6.conf.{name}.disable_ipv6")
    return {"arp": "NOARP" not in link(network, name)["flags"], "ipv6": int(switch) == 0}


def test_a_port_that_the_appliance_raises_is_silent_and_is_put_back(make, network, cleanup):
    with_ipv6_and_down(network)
    ip(network, "address add 192.0.2.1/24 dev inside")
    network.run(
        network.sensor, "sysctl", "-qw", "net.ipv4.conf.all.rp_filter=0", "net.ipv4.conf.outside.rp_filter=0"
    )
    network.run(network.client, "sysctl", "-qw", "net.ipv6.conf.eth0.disable_ipv6=1")
    tap = FarEnd(cleanup, network.client)
    appliance = listener(make, network, "outside", suricata=NO_SURICATA).start()
    appliance.wait_until(lambda status: tap.socket.send(ARP_FOR_THE_SENSOR) and status["received"] > 1, "ARP")
    assert network.run(network.sensor, "ip", "-6", "address", "show", "outside") == ""
    appliance.stop()
    assert tap.received() == []
    assert "UP" not in link(network, "outside")["flags"]
    assert speech_of(network, "outside") == {"arp": True, "ipv6": True}


@pytest.mark.parametrize(
    "use",
    [
        ["link set outside up"],
        ["address add 2001:db8::1/64 dev outside"],
        ["link add lan type bridge", "link set outside master lan"],
    ],
    ids=["up", "address", "bridge"],
)
def test_a_port_that_the_host_uses_is_left_alone(make, network, use):
    with_ipv6_and_down(network)
    for words in use:
        ip(network, words)
    listener(make, network, "outside", suricata=NO_SURICATA).start()
    assert speech_of(network, "outside") == {"arp": True, "ipv6": True}
    assert link(network, "outside")["mtu"] == 1500


def test_the_host_can_take_a_silent_port_later_and_keeps_it_when_it_is_made_again(make, network):
    speaks = {"arp": True, "ipv6": True}
    network.run(network.sensor, "sysctl", "-qw", "net.ipv6.conf.default.disable_ipv6=0")
    ip(network, "link add lan type bridge")
    appliance = listener(make, network, "lan", suricata=NO_SURICATA).start()
    assert speech_of(network, "lan") == {"arp": False, "ipv6": False}
    ip(network, "address add 192.0.2.1/24 dev lan")
    wait_for(lambda: "the host now uses" in appliance.stderr(), "the address to be seen")
    assert speech_of(network, "lan") == speaks

    ip(network, "link delete lan")
    ip(network, "link add lan type bridge")
    wait_for(lambda: "made again" in appliance.stderr(), "the port")
    assert speech_of(network, "lan") == speaks


def join_in_a_bridge(network, *members):
    ip(network, "link add lan type bridge")
    for member in members:
        ip(network, f"link set {member} master lan")


@pytest.mark.parametrize("member", ["inside", "above"])
def test_inline_ports_that_share_a_bridge_are_refused_with_the_remedy(make, network, member):
    if member == "above":
        ip(network, "link add above link inside type macvlan")
    join_in_a_bridge(network, "outside", member)
    appliance = make("", network.sensor, port=network.ports, suricata=NO_SURICATA)
    result = appliance.run()
    assert result.returncode == 2 and "outside and inside are both in the bridge lan" in result.stderr
    network.run(network.sensor, *result.stderr.rpartition("run: ")[2].split())
    appliance.start()


def test_a_bridge_that_joins_running_inline_ports_is_named(make, network):
    appliance = make("", network.sensor, port=network.ports, suricata=NO_SURICATA).start()
    join_in_a_bridge(network, "outside", "inside")
    appliance.wait_until(lambda _: "both in the bridge lan" in appliance.ctl("health").stdout, "the bridge")


def test_a_send_buffer_past_the_systems_limit_is_not_required(make, network, cleanup):
    """A container may lack the capability for that, and for any change to an interface."""
    set_mtus(network, 1536)
    appliance = make("", network.sensor, port=network.ports, suricata=NO_SURICATA)
    appliance.prefix += ["setpriv", "--bounding-set=-net_admin"]
    appliance.start().start_plain_worker()
    client, server = FarEnd(cleanup, network.client), FarEnd(cleanup, network.server)
    client.socket.send(frame := Conversation(protocol=UDP).send(b"crosses"))
    wait_for(lambda: frame in server.received(), "the frame")
