"""What `init --from` carries over, on live traffic and beside stock Suricata."""

import contextlib
import json
import os
import signal
import sys
import time
from collections import Counter
from datetime import datetime

import pytest
import tomllib

from harness.appliance import read_eve, wait_for
from harness.frames import Conversation, address, write_pcap
from harness.layers import tagged
from harness.network import SERVER
from support import ATTACK, run, suricatasc, yaml_with

# Plays a capture. Frames to port 80 go out by the first interface, and the others by the last.
PLAY = """import errno, os, socket, struct, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # on one CPU, the frames keep their order
data, at = open(sys.argv[1], "rb").read(), 24
out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
while at < len(data):
    end = at + 16 + struct.unpack_from("<I", data, at + 8)[0]
    frame = data[at + 16 : end]
    try:
        out.sendto(frame, (sys.argv[2 if frame[36:38] == bytes([0, 80]) else -1], 0))
        at = end
    except OSError as error:
        if error.errno != errno.ENOBUFS:
            raise
"""


def add_mirrors(network, *names):
    for name in names:
        network.run(network.sensor, "ip", "link", "add", name, "up", "type", "veth", "peer", f"{name}-feed")
        network.run(network.sensor, "ip", "link", "set", f"{name}-feed", "up")


def play(network, capture, *mirrors):
    network.run(network.sensor, sys.executable, "-c", PLAY, capture, *(f"{name}-feed" for name in mirrors))


def attacks(count, first=0, **options):
    flows = (Conversation(address(n), address(70000), **options) for n in range(first, first + count))
    return [frame for flow in flows for frame in flow.http("/attack")]


def with_bad_checksums(frames):
    return [frame[:50] + bytes([frame[50] ^ 0x11]) + frame[51:] for frame in frames]


def migrated(make, network, yaml, rules=ATTACK, **config):
    settings = tomllib.loads(run("idslbctl", "init", "--from", yaml, check=True).stdout)
    suricata = {"config": yaml, "threads": settings["suricata"]["threads"]}
    return make(rules, network.sensor, mode="ids", port=settings["port"], suricata=suricata, **config).start()


@contextlib.contextmanager
def paused(pid):
    """What is sent meanwhile comes as one burst, however fast the machine is."""
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def attackers_and_counters(events):
    capture = [event for event in events if event["event_type"] == "stats"][-1]["stats"]["capture"]
    attackers = Counter(event["src_ip"] for event in events if event["event_type"] == "alert")
    return attackers, capture["kernel_packets"], capture["kernel_drops"]


def test_a_tuned_sensor_gives_stocks_alerts_and_drops_in_a_burst_with_bad_checksums(make, network, tmp_path):
    count = 2000
    frames = attacks(count // 2) + with_bad_checksums(attacks(count // 2, count // 2))
    left_out = attacks(3, 60000) + attacks(3, 60000, wrap=tagged(7))
    capture = write_pcap(tmp_path / "burst.pcap", left_out + frames)
    yaml = yaml_with(
        tmp_path,
        f"""af-packet:
  - interface: mirror
    threads: 1
    ring-size: 20000
    tpacket-v3: no
    checksum-checks: no
    bpf-filter: tcp and not net {address(60000)}/30
unix-command: {{enabled: yes, filename: {tmp_path}/command.socket}}""",
    )
    add_mirrors(network, "mirror")

    (logs := tmp_path / "stock").mkdir()
    (rules := tmp_path / "stock.rules").write_text(ATTACK)
    stock = network.start(network.sensor, "suricata", "-c", yaml, "--af-packet", "-S", rules, "-l", logs)
    while b"Engine started" not in (line := stock.stdout.readline()):
        assert line, "stock Suricata did not start"
    with paused(stock.pid):
        play(network, capture, "mirror")
    socket = tmp_path / "command.socket"
    wait_for(
        lambda: suricatasc(socket, "dump-counters").get("return") == "OK"
        and suricatasc(socket, "dump-counters")["message"]["decoder"]["pkts"] == len(frames),
        "stock to read the burst",
        90,
    )
    stock.terminate()
    stock.communicate()
    expected = attackers_and_counters(read_eve(logs))
    assert (len(expected[0]), *expected[1:]) == (count, len(frames), 0)

    appliance = migrated(make, network, yaml)
    with paused(appliance.process.pid):
        play(network, capture, "mirror")
        sent = time.time()
    appliance.settled(len(frames))
    appliance.stop()
    assert attackers_and_counters(appliance.events()) == expected
    assert (
        max(datetime.fromisoformat(each["timestamp"]).timestamp() for each in appliance.events("alert"))
        < sent
    )
    assert "not in force" not in appliance.stderr()


def test_a_burst_on_the_two_ports_of_a_tap_keeps_its_order_on_two_cores(make, network, tmp_path):
    yaml = yaml_with(
        tmp_path,
        """livedev: {use-for-tracking: no}
af-packet:
  - interface: to-up
  - interface: to-down
  - {interface: default, threads: 1, ring-size: 16000, bpf-filter: not host 10.1.0.0}""",
    )
    add_mirrors(network, "to-up", "to-down")
    appliance = migrated(make, network, yaml, cores={"rx": "0,0"})
    with paused(appliance.process.pid):
        play(network, write_pcap(tmp_path / "burst.pcap", attacks(1001)), "to-up", "to-down")
    appliance.settled(9000)
    summary = appliance.stop()
    assert (summary["received"], "shed" in summary["causes"]["missed"]) == (9000, False)
    assert len(appliance.events("alert")) == 1000


def test_a_port_whose_burst_is_full_is_read_so_that_the_appliance_chooses_what_is_lost(
    make, network, tmp_path
):
    add_mirrors(network, "mirror")
    ports = [{"device": "mirror", "burst": 1000}]
    config = {"suricata": {"launch": False}, "failure": {"freeze_timeout": "1h"}}
    appliance = make("", network.sensor, mode="ids", port=ports, **config).start()
    flow = Conversation()
    frames = [*flow.handshake(), *(flow.send(bytes(1000)) for _ in range(3997))]
    with paused(appliance.start_plain_worker().pid):
        play(network, write_pcap(tmp_path / "flood.pcap", frames), "mirror")
        status = appliance.wait_until(lambda status: status["received"] >= 2900, "the port to be read")
        assert status["received"] < 3200
    status = appliance.settled(4000)
    assert (status["causes"]["missed"]["shed"] > 0, status["ports"][0]["rx_missed"]) == (True, 0)


@pytest.mark.parametrize(("value", "early", "late"), [("auto", 0, 20), ("kernel", 0, 0), ("no", 20, 20)])
def test_checksum_checks_decides_whether_bad_checksums_are_read(make, tmp_path, value, early, late):
    yaml = yaml_with(tmp_path, f"af-packet: [{{interface: eth1, checksum-checks: {value}}}]")
    ports = tomllib.loads(run("idslbctl", "init", "--from", yaml, check=True).stdout)["port"]
    appliance = make(ATTACK, mode="ids", port=ports)
    appliance.replay(write_pcap(tmp_path / "in.pcap", with_bad_checksums(attacks(200))))
    found = {alert["src_ip"] for alert in appliance.events("alert")}
    counts = [len(found & set(map(address, range(first, first + 20)))) for first in (0, 180)]
    assert counts == [early, late]


REJECT = 'rejectboth tcp any any -> any 9000 (flow:established; content:"forbidden"; dsize:9; sid:3;)\n'
END = """import socket, sys
if sys.argv[1] == "server":
    end, _ = socket.create_server(("", 9000), family=socket.AF_INET6, dualstack_ipv6=True).accept()
else:
    end = socket.create_connection((sys.argv[1], 9000))
    end.sendall(b"forbidden")
end.settimeout(30)
try:
    while end.recv(100):
        pass
except ConnectionResetError:
    print("reset", flush=True)
"""


def bridge(network):
    network.run(network.sensor, "ip", "link", "add", "switch", "up", "type", "bridge", "mcast_snooping", "0")
    for port in ("outside", "inside"):
        network.run(network.sensor, "ip", "link", "set", port, "master", "switch")


@pytest.mark.parametrize("version", [4, 6])
def test_a_passive_sensor_resets_both_the_far_end_and_its_own_host(make, network, version):
    bridge(network)
    network.run(network.server, "ip", "link", "set", "lo", "up")
    appliance = make(REJECT, network.server, mode="ids", port=[{"device": "eth0"}]).start()
    server = network.start(network.server, sys.executable, "-c", END, "server")
    wait_for(lambda: network.run(network.server, "ss", "-Hltn", "sport = 9000"), "the server")
    client = network.start(network.client, sys.executable, "-c", END, SERVER[version])
    assert [end.communicate()[0] for end in (client, server)] == [b"reset\n"] * 2
    assert appliance.status()["events"]["rejects_sent"] >= 2


@pytest.mark.parametrize(
    ("port", "args", "sent"),
    [({}, [], (2, 0)), ({}, ["--reject-dev", "other"], (0, 2)), ({"reject_via": "off"}, [], (0, 0))],
)
def test_a_mirrors_resets_leave_by_the_interface_that_the_config_names(
    make, network, tmp_path, port, args, sent
):
    add_mirrors(network, "mirror", "other")
    suricata = {"args": ["-S", "test.rules", *args]}
    ports = [{"device": "mirror"} | port]
    appliance = make(REJECT, network.sensor, mode="ids", port=ports, suricata=suricata).start()
    flow = Conversation(server_port=9000)
    play(network, write_pcap(tmp_path / "in.pcap", [*flow.handshake(), flow.send(b"forbidden")]), "mirror")
    appliance.wait_until(
        lambda status: status["events"]["rejects_sent"] + status["events"]["rejects_unsent"] == 2,
        "the resets",
    )
    links = json.loads(network.run(network.sensor, "ip", "-json", "-stats", "link"))
    counts = {link["ifname"]: link["stats64"]["tx"]["packets"] for link in links}
    assert (counts["mirror"], counts["other"]) == sent
