"""Real TCP through real Suricata, between network namespaces."""

import os
import signal
import subprocess

import pytest

from harness.appliance import CHECKOUT, wait_for
from harness.frames import UDP, Conversation, read_pcap
from harness.layers import tagged
from harness.network import Network
from harness.web_server import content
from support import ATTACK, is_running, leftovers, nonzero


def test_the_demo_passes_one_request_and_blocks_another():
    result = subprocess.run([CHECKOUT / "tools/demo"], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert "Building" not in result.stdout + result.stderr, "the other tests are using that build"
    assert "passed: hello" in result.stdout and 'blocked "Path traversal"' in result.stdout


@pytest.mark.parametrize("version", [4, 6])
def test_a_large_file_arrives_whole_and_an_attack_does_not(inline, network, version):
    appliance = inline(ATTACK, suricata={"instances": 2, "threads": 2})
    assert network.curl("/bytes/100000000", version=version, timeout=100) == content(100_000_000)
    assert network.curl("/attack", version=version, timeout=1) is None
    outcomes = appliance.stop()["outcomes"]
    assert outcomes["inspected_pass"] > 60000 and outcomes["inspected_drop"] > 0 and outcomes["missed"] == 0
    assert [alert["alert"]["action"] for alert in appliance.events("alert")] == ["blocked"]
    assert {flow["in_iface"] for flow in appliance.events("flow")} == {appliance.name}


def test_jumbo_frames_are_inspected_and_forwarded_whole(make, cleanup):
    network = cleanup.enter_context(Network(mtu=9001))
    network.serve()
    rule = 'alert tcp any any -> any any (msg:"jumbo"; dsize:>8900; sid:1;)'
    appliance = make(rule, network.sensor, port=network.ports).start()
    assert network.curl("/bytes/3000000") == content(3_000_000)
    assert [(port["mtu"], port["rx_errors"]) for port in appliance.stop()["ports"]] == [(9001, 0)] * 2
    assert len(appliance.events("alert")) > 200


def test_inline_ids_alerts_but_neither_blocks_nor_waits(inline, network):
    appliance = inline(ATTACK, mode="inline-ids", dpdk={"ring_size": 64})
    assert network.curl("/attack") == b"hello\n"
    wait_for(lambda: appliance.events("alert"), "the alert")
    worker = appliance.status()["workers"][0]["pid"]
    os.kill(worker, signal.SIGSTOP)
    assert network.curl("/bytes/5000000") == content(5_000_000)
    outcomes = appliance.stop()["outcomes"]
    assert set(nonzero(outcomes)) == {"inspected_pass", "missed"} and outcomes["missed"] > 3000


def test_ids_listens_and_forwards_nothing(inline, network):
    appliance = inline(mode="ids")
    assert network.curl("/", timeout=1) is None
    summary = appliance.stop()
    assert summary["outcomes"]["inspected_pass"] > 0
    assert [port["transmitted"] for port in summary["ports"]] == [0, 0]


def gro(network):
    return [
        line
        for line in network.run(network.sensor, "ethtool", "-k", "outside").splitlines()
        if line.startswith("generic-receive")
    ]


def test_gro_is_off_while_running_and_restored_even_after_a_kill(make, network):
    network.run(network.sensor, "ethtool", "-K", "outside", "gro", "on")
    appliance = make("", network.sensor, port=network.ports, suricata={"launch": False}).start()
    assert gro(network) == ["generic-receive-offload: off"]
    appliance.process.kill()
    appliance.process.wait()
    appliance.start().stop()
    assert gro(network) == ["generic-receive-offload: on"]


def test_a_killed_appliance_leaves_nothing_once_started_again(inline, network):
    appliance = inline(suricata={"instances": 2})
    assert network.curl("/") == b"hello\n"
    workers = [worker["pid"] for worker in appliance.status()["workers"]]
    appliance.process.send_signal(signal.SIGKILL)
    appliance.process.wait()
    appliance.start()
    assert not any(map(is_running, workers))
    assert any(flow.get("app_proto") == "http" for flow in appliance.events("flow")), (
        "the logs were not flushed"
    )
    assert network.curl("/") == b"hello\n"
    workers = [worker["pid"] for worker in appliance.stop()["workers"]]
    assert not any(map(is_running, workers)) and leftovers(appliance.name) == []


def test_an_interface_with_an_address_is_not_put_inline(make, network):
    network.run(network.sensor, "ip", "address", "add", "10.78.0.1/24", "dev", "inside")
    result = make("", network.sensor, port=network.ports).run()
    assert result.returncode == 2 and "inside has the address 10.78.0.1" in result.stderr


def test_peers_with_different_mtus_are_refused(make, network):
    network.run(network.sensor, "ip", "link", "set", "inside", "mtu", "9000")
    result = make("", network.sensor, port=network.ports).run()
    assert result.returncode == 2 and "Set mtu = 1500 on both" in result.stderr


SEND = """import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.sendto(bytes.fromhex(sys.argv[1]), ("eth0", 0))
"""


def test_kernel_ports_keep_vlan_tags_as_they_came(inline, network, tmp_path):
    inline()
    frames = [
        Conversation(protocol=UDP, wrap=tagged(*tags)).send(b"x" * 40)
        for tags in [(0xA00A,), (0,), (0x88A8_0064, 7)]
    ]
    capture = network.start(
        network.server,
        "sh",
        "-c",
        f"exec tcpdump -Z root -i eth0 -c 3 -w {tmp_path}/got.pcap ether src 02:00:00:00:00:01 2>&1",
    )
    capture.stdout.readline()
    for frame in frames:
        network.run(network.client, "python3", "-c", SEND, frame.hex())
    capture.wait(20)
    assert read_pcap(tmp_path / "got.pcap") == frames


def test_an_interface_is_inline_in_one_appliance_at_a_time(inline, make, network):
    first = inline(ATTACK)
    second = make(ATTACK, network.sensor, port=network.ports)
    result = second.run()
    assert result.returncode == 2 and f'"{first.name}" is inline on outside' in result.stderr
    passive = make(
        ATTACK, network.sensor, mode="ids", port=[{"device": "outside"}], suricata={"log_dir": first.logs}
    )
    passive.start().stop()
    assert f'"{first.name}" logs to {first.logs} too' in passive.stderr()
    assert network.curl("/index") == b"hello\n"

    first.process.kill()
    first.process.wait()
    second.start()
    assert (network.curl("/index"), network.curl("/attack", timeout=1)) == (b"hello\n", None)
    first.configure(mode="ids", port=[{"device": "outside"}])
    first.start()  # and so clears up after the killed run
