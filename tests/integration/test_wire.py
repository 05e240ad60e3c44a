"""appliance_down = "pass": the kernel forwards, and keeps the blocks, whenever no appliance does."""

import json
import os
import re
import shlex
import signal
import sys
import time
from pathlib import Path

import pytest

from harness.appliance import CHECKOUT, wait_for
from harness.frames import UDP, ethernet, fragments, ip, udp
from harness.network import CLIENT
from support import ATTACK, holds, is_running, run, start_downloads, suricata_settings

PASS = {"worker_down": "pass", "appliance_down": "pass"}
NO_SURICATA = {"launch": False}
SEND = """
import os, socket, sys
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # which keeps the frames in order
out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
for frame in sys.argv[1:]:
    out.sendto(bytes.fromhex(frame), ("eth0", 0))
"""
LISTEN = """
import re, socket
source = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
source.settimeout(30)
print(flush=True)
while b"<end>" not in (frame := source.recv(2000)):
    print(*(name.decode() for name in re.findall(rb"<probe ([a-z0-9-]+)>", frame)))
"""


def probe(name, source, destination="10.1.0.2", port=7000, vlans=()):
    return ethernet(ip(source, destination, UDP, udp(999, port, f"<probe {name}>".encode())), vlans=vlans)


def crossing(network, *frames):
    """The names of the probes that reach the server, each as often as it does."""
    listener = network.start(network.server, sys.executable, "-c", LISTEN)
    listener.stdout.readline()
    end = ethernet(b"<end>".ljust(46), 0x88B5)
    network.run(network.client, sys.executable, "-c", SEND, *(frame.hex() for frame in [*frames, end]))
    names = listener.communicate()[0].decode().split()
    assert listener.returncode == 0
    return sorted(names)


def kill(appliance):
    appliance.process.kill()
    appliance.process.wait()


def unmapper_of(appliance):
    return int(run("pgrep", "-P", str(appliance.process.pid), "-x", "idslb-unmapper").stdout)


def ctl(appliance, *arguments):
    return run(*appliance.prefix, "idslbctl", "--name", appliance.name, *arguments)


def tables(network):
    return sorted(
        re.findall(r"table \w+ ([a-z]+(?:-[a-z]+)?)", network.run(network.sensor, "nft", "list", "tables"))
    )


def flags(network, port):
    (link,) = json.loads(network.run(network.sensor, "ip", "-json", "link", "show", port))
    return {"UP", "PROMISC"} & set(link["flags"])


def settled(appliance):
    return appliance.wait_until(lambda status: status["wire"]["is_current"], "the kernel's table")


@pytest.fixture
def plain(make, network):
    """Starts an appliance whose worker passes everything."""

    def start(files=None, worker=True, **config):
        config = {"failure": PASS, "suricata": NO_SURICATA, **config}
        appliance = make("", network.sensor, port=network.ports, **config)
        for name, text in (files or {}).items():
            (appliance.folder / name).write_text(text)
        appliance.start()
        if worker:
            appliance.start_plain_worker()
        return appliance

    return start


@pytest.mark.threaded
def test_a_crash_and_a_restart_lose_no_download_and_no_frame_crosses_twice(inline, network, tmp_path):
    appliance = inline(ATTACK, failure=PASS)
    network.serve_keep_alive()
    old, stream = network.connect(2), network.start_numbered(500)
    downloads = start_downloads(network, tmp_path, 3, 2)
    reports = [stream.report()]
    for end in (kill, type(appliance).stop):
        end(appliance)
        reports.append(stream.report())
        health = json.loads(ctl(appliance, "health", "--json").stdout)
        assert (health["state"], health["uninspected"]["packets"] >= 20) == ("degraded", True)
        assert 0 < health["uninspected"]["seconds"] < 600
        assert [ctl(appliance, "health", *strict).returncode for strict in ([], ["--strict"])] == [0, 1]
        assert flags(network, "outside") == flags(network, "inside") == {"UP", "PROMISC"}

        status = appliance.start().status()
        reports.append(stream.report())
        logged = int(re.search(r"ran uninspected for [\d.]+ s, and (\d+) packets", appliance.stderr())[1])
        assert health["uninspected"]["packets"] <= logged <= status["causes"]["missed"]["worker_down"]
        assert status["wire"]["forwarder"] == "appliance"
    assert [each["twice"] for each in reports] == [0] * 5
    assert downloads() == [True, True]
    assert (old.get("/"), old.get("/attack", 1)) == ([5, 5], ["TimeoutError"] * 2)


@pytest.mark.sanitized
def test_the_kernel_forwards_before_a_killed_run_has_lost_its_memory(plain, network, cleanup):
    appliance = plain()
    pid = unmapper_of(appliance)
    unmapper = os.pidfd_open(pid)
    cleanup.callback(os.close, unmapper)
    signal.pidfd_send_signal(unmapper, signal.SIGSTOP)
    try:
        wait_for(lambda: "stopped" in Path(f"/proc/{pid}/status").read_text(), "the stop")
        kill(appliance)
        assert crossing(network, probe("after", "10.2.0.1")) == ["after"]
        assert "socket:" in Path(f"/proc/{pid}/maps").read_text()  # the ports' rings
    finally:
        signal.pidfd_send_signal(unmapper, signal.SIGCONT)
    wait_for(lambda: not is_running(pid), "the unmapper to end")

    pid = unmapper_of(appliance.start())
    appliance.stop()
    assert not is_running(pid)


def test_the_kernel_forwards_after_a_crash_that_takes_the_unmapper_first(plain, network):
    appliance = plain()
    os.kill(unmapper_of(appliance), signal.SIGKILL)
    assert crossing(network, probe("before", "10.2.0.1")) == ["before"]
    kill(appliance)
    assert crossing(network, probe("after", "10.2.0.1")) == ["after"]


@pytest.mark.sanitized
def test_the_kernel_drops_what_the_appliance_does_and_no_more(plain, network):
    rules = [
        {"action": "inspect", "filter": "host 10.2.0.1 and udp port 53"},
        {"action": "bypass", "addresses_file": "friends"},
        {"action": "block", "addresses_file": "feed"},
        {"action": "block", "filter": "udp port 69"},
        {"action": "block", "filter": "net 10.3.0.0/16", "vlans": [7]},
        {"action": "block", "filter": "net 10.4.0.0/16", "vlans": [0]},
    ]
    files = {"friends": "10.2.0.2\n", "feed": "10.2.0.0/24\n10.2.0.0/25\nfd02::/32\n192.0.2.9\n"}
    appliance = plain(files, rule=rules)
    (appliance.folder / "batch").write_text("10.6.0.0/24\nfd06::1\n")
    for order in (
        "block net 10.5.0.0/24",
        "bypass host 10.5.0.1",
        "release host 10.2.0.3",
        "block host 10.2.0.2 and udp port 8000",
        f"block --file {appliance.folder}/batch",
    ):
        appliance.ask(*order.split(), "--for", "1h")
    appliance.ask("unblock", "host", "10.6.0.7")
    passing = {
        "other": ["10.1.0.1"],
        "other6": ["fd01::1", "fd01::2"],
        "exempt-port": ["10.2.0.1", "10.1.0.2", 53],
        "friend": ["10.2.0.2"],
        "released": ["10.2.0.3"],
        "other-vlan": ["10.3.0.1", "10.1.0.2", 7000, [8]],
        "no-vlan": ["10.3.0.1"],
        "tagged": ["10.4.0.1", "10.1.0.2", 7000, [7]],
        "later-order": ["10.5.0.1"],
        "unblocked": ["10.6.0.7"],
    }
    blocked = {
        "listed": ["10.2.0.1"],
        "to-listed": ["10.1.0.1", "192.0.2.9"],
        "listed6": ["fd02::5", "fd01::2"],
        "listed-tagged": ["10.2.0.200", "10.1.0.2", 7000, [0x88A80009]],
        "port": ["10.1.0.1", "10.1.0.2", 69],
        "port6": ["fd01::1", "fd01::2", 69],
        "vlan": ["10.3.0.1", "10.1.0.2", 7000, [7]],
        "untagged": ["10.4.0.1"],
        "order": ["10.5.0.2"],
        "order-over-rule": ["10.2.0.2", "10.1.0.2", 8000],
        "batch": ["10.6.0.8"],
        "batch6": ["fd06::1", "fd01::2"],
    }
    frames = [probe(name, *where) for name, where in (passing | blocked).items()]
    long = ip("10.2.0.1", "10.1.0.2", UDP, udp(998, 53, bytes(56) + b"<probe exempt-fragment>"))
    frames += map(ethernet, fragments(long, 64, 1))
    expected = sorted([*passing, "exempt-fragment"])
    assert settled(appliance)["wire"]["unkept_blocks"] == []
    assert crossing(network, *frames) == expected
    kill(appliance)
    assert crossing(network, *frames) == expected

    # A reboot leaves only what is in state_dir.
    network.run(network.sensor, "nft", "flush", "ruleset")
    assert appliance.run("--forward-wire").returncode == 0
    assert crossing(network, *frames) == expected


def test_a_dropped_attack_is_not_let_through_when_it_is_sent_again(inline, network):
    appliance = inline(ATTACK, failure=PASS)
    for port in (8080, 8081, 8082):
        network.serve_keep_alive(port)
    harmless, attacker, released = (network.connect(1, port) for port in (8080, 8081, 8082))

    def retransmissions():
        state = network.run(network.client, "ss", "-Htni", "dport = 8081")
        return int(found[1]) if (found := re.search(r"retrans:\d+/(\d+)", state)) else 0

    for each in (attacker, released):
        each.order("get", "/attack", 100)
    appliance.wait_until(lambda status: status["verdicts"]["stored"] == 2, "the verdicts")
    appliance.ask("allow", "port 8082", "--sid", "1", "--for", "1h")
    settled(appliance)
    kill(appliance)
    before = retransmissions()
    wait_for(lambda: retransmissions() > before, "the attack to be sent again", 100)
    assert (harmless.get("/"), released.answer(), released.get("/")) == ([5], [5], [5])
    received = network.run(network.server, "ss", "-Htni", "sport = 8081")
    assert "bytes_received:38 " in received, "only the first request"


@pytest.mark.sanitized
def test_a_blocked_flow_is_told_from_its_neighbours_after_a_crash_and_a_reboot(plain, network):
    appliance = plain()
    flows = {
        "plain": ["10.2.0.1"],
        "tagged": ["10.2.0.2", "10.1.0.2", 7000, [7]],
        "six": ["fd02::1", "fd01::2"],
    }
    blocked = [probe(name, *where) for name, where in flows.items()]
    assert crossing(network, *blocked) == sorted(flows)
    assert appliance.ask("block", "udp port 7000")["flows"] == 3
    settled(appliance)
    kill(appliance)
    others = {
        "port": ["10.2.0.1", "10.1.0.2", 7001],
        "with-tag": ["10.2.0.1", "10.1.0.2", 7000, [7]],
        "other-tag": ["10.2.0.2", "10.1.0.2", 7000, [8]],
        "no-tag": ["10.2.0.2"],
    }
    frames = [*blocked, *(probe(name, *where) for name, where in others.items())]
    frames.append(ethernet(ip("10.1.0.2", "10.2.0.1", UDP, udp(7000, 999, b"<probe reply>"))))
    assert crossing(network, *frames) == sorted(others)
    network.run(network.sensor, "nft", "flush", "ruleset")
    assert appliance.run("--forward-wire").returncode == 0
    assert crossing(network, *frames) == sorted(others)


@pytest.mark.parametrize("change", ["enforce off", "inline-ids", "removed"])
def test_the_kernel_follows_a_change_that_ends_the_blocks(plain, network, change):
    appliance = plain({"feed": "10.2.0.1\n10.2.0.2\n"}, rule=[{"action": "block", "addresses_file": "feed"}])
    if change == "enforce off":
        appliance.ask("enforce", "off")
    else:
        appliance.configure(mode="inline-ids" if change == "inline-ids" else "ips")
        (appliance.folder / "feed").write_text("10.2.0.2\n" if change == "removed" else "10.2.0.1\n")
        appliance.ask("reload")
    settled(appliance)
    kill(appliance)
    frames = [probe("one", "10.2.0.1"), probe("two", "10.2.0.2")]
    assert crossing(network, *frames) == (["one"] if change == "removed" else ["one", "two"])


def test_a_clean_stop_turns_enforcement_on_in_the_kernel_too(plain, network):
    appliance = plain(rule=[{"action": "block", "filter": "host 10.2.0.1"}])
    appliance.ask("enforce", "off")
    appliance.stop()
    assert crossing(network, probe("blocked", "10.2.0.1"), probe("other", "10.2.0.2")) == ["other"]


def test_orders_run_out_while_no_appliance_runs(plain, network):
    appliance = plain(rule=[{"action": "block", "filter": "host 10.2.0.4"}])
    appliance.ask("block", "host", "10.2.0.1", "--for", "1h")
    appliance.ask("block", "host", "10.2.0.2", "--for", "2s")
    appliance.ask("block", "host 10.2.0.3 and udp", "--for", "2s")
    appliance.ask("enforce", "off", "--for", "2s")
    settled(appliance)
    kill(appliance)
    frames = [probe(str(host), f"10.2.0.{host}") for host in (1, 2, 3, 4)]
    wait_for(lambda: crossing(network, *frames) == ["2", "3"], "the orders to run out")


def test_the_ports_are_taken_over_when_the_workers_are_ready(plain, network):
    appliance = plain(worker=False)
    assert crossing(network, probe("early", "10.2.0.1")) == ["early"]
    status = appliance.status()
    assert (status["wire"]["forwarder"], status["received"]) == ("kernel", 0)
    appliance.start_plain_worker()
    assert crossing(network, probe("late", "10.2.0.1")) == ["late"]
    status = appliance.status()
    assert (status["wire"]["forwarder"], status["outcomes"]["inspected_pass"] >= 2) == ("appliance", True)


def test_an_instance_that_never_starts_keeps_the_others_waiting_for_five_seconds(plain, network):
    appliance = plain(worker=False, suricata=NO_SURICATA | {"instances": 2})
    before_first = time.monotonic()
    appliance.start_plain_worker()
    status = appliance.wait_until(lambda status: status["wire"]["forwarder"] == "appliance", "the takeover")
    assert time.monotonic() - before_first >= 5
    assert [worker["state"] == "ready" for worker in status["workers"]] == [True, False]
    assert crossing(network, probe("late", "10.2.0.1")) == ["late"]
    assert appliance.status()["outcomes"]["inspected_pass"] >= 2


def test_a_block_that_the_kernel_cannot_keep_is_named_and_takes_the_ports_at_once(plain, network):
    rules = [
        {"name": "kept", "action": "block", "filter": "host 10.2.0.1"},
        {"name": "names", "action": "block", "server_names": ["bad.example"]},
        {"name": "range", "action": "block", "filter": "udp portrange 60-70"},
    ]
    appliance = plain(worker=False, rule=rules)
    warnings = json.loads(appliance.run("--check", "--json").stdout)["warnings"]
    assert re.findall(r'kernel forwards, rule "(\w+)"', str(warnings)) == ["names", "range"]
    wire = appliance.status()["wire"]
    assert (wire["forwarder"], len(wire["unkept_blocks"])) == ("appliance", 2)
    assert crossing(network, probe("range", "10.1.0.1", port=65), probe("other", "10.1.0.1")) == ["other"]


def test_a_mirror_takes_the_ports_at_once(plain):
    appliance = plain(worker=False, mirror=[{"devices": ["copies"]}])
    assert appliance.status()["wire"]["forwarder"] == "appliance"


def test_a_blocked_flow_that_the_kernel_cannot_see_is_counted_and_takes_the_ports_at_once(plain, network):
    appliance = plain()
    hidden = probe("hidden", "10.2.0.1", vlans=[7, 8])
    assert crossing(network, hidden) == ["hidden"]
    assert appliance.ask("block", "udp port 7000")["flows"] == 1
    appliance.stop()
    wire = appliance.start().status()["wire"]
    assert (wire["forwarder"], wire["unkept_connections"]) == ("appliance", 1)
    assert crossing(network, hidden) == []


def test_a_start_does_not_wait_for_the_workers_of_a_killed_run(inline, network, tmp_path, cleanup):
    (wrapper := tmp_path / "suricata").write_text(
        '#!/bin/sh\nsuricata "$@"\ncase "$*" in *--capture-plugin*)\n'
        f"timeout 100 sh -c 'until [ -e {tmp_path}/go ]; do sleep 0.1; done' &\n"
        f"echo $! >>{tmp_path}/slow; wait\nesac\n"
    )
    wrapper.chmod(0o755)
    appliance = inline(ATTACK, failure=PASS, suricata={"binary": wrapper})
    cleanup.callback((tmp_path / "go").touch)
    kill(appliance)
    slow = wait_for(
        lambda: (tmp_path / "slow").exists() and (tmp_path / "slow").read_text(), "the old worker"
    )
    appliance.start()
    assert (network.curl("/index"), network.curl("/attack", timeout=1)) == (b"hello\n", None)
    assert is_running(int(slow))
    assert "earlier run" not in appliance.stderr()


def test_a_start_that_fails_leaves_the_wire_up_with_its_blocks(make, network):
    for port in ("outside", "inside"):
        network.run(network.sensor, "ip", "link", "set", port, "down")
    rule = {"action": "block", "filter": "host 10.2.0.1"}
    config = {"failure": PASS, "rule": [rule], "dpdk": {"eal_args": ["--nonsense"]}}
    appliance = make("", network.sensor, port=network.ports, **config)
    assert "DPDK did not start" in appliance.run().stderr
    assert appliance.run("--lower-links").returncode == 0
    wait_for(lambda: "state UP" in network.run(network.client, "ip", "link", "show", "eth0"), "the link")
    assert crossing(network, probe("blocked", "10.2.0.1"), probe("other", "10.2.0.2")) == ["other"]

    assert ctl(appliance, "wire", "cut").returncode == 0
    assert (tables(network), flags(network, "outside"), flags(network, "inside")) == ([], set(), set())
    health = ctl(appliance, "health")
    assert (health.returncode, "wire cut" in health.stdout) == (1, True)
    assert (appliance.run("--forward-wire").returncode, tables(network)) == (0, [])


def test_a_start_that_fails_leaves_the_wire_as_its_own_config_says(plain, network):
    appliance = plain(worker=False)
    appliance.stop()
    appliance.configure(
        rule=[{"action": "block", "filter": "host 10.2.0.1"}], dpdk={"eal_args": ["--nonsense"]}
    )
    assert "DPDK did not start" in appliance.run().stderr
    assert crossing(network, probe("blocked", "10.2.0.1"), probe("other", "10.2.0.2")) == ["other"]

    appliance.configure(failure={"worker_down": "drop", "appliance_down": "drop"})
    assert "DPDK did not start" in appliance.run().stderr
    assert tables(network) == []


def test_a_flow_stays_blocked_under_every_tag_where_suricata_tells_no_vlans_apart(plain, network):
    appliance = plain(worker=False, suricata=suricata_settings("vlan.use-for-tracking=false"))
    appliance.wait_until(lambda status: status["wire"]["forwarder"] == "appliance", "the taking over")
    blocked = [probe(f"tag{vlan}", "10.2.0.1", vlans=[vlan]) for vlan in (7, 8)]
    assert crossing(network, *blocked) == ["tag7", "tag8"]
    assert appliance.ask("block", "udp port 7000")["flows"] == 1
    appliance.stop()
    appliance.configure(suricata=NO_SURICATA)
    settled(appliance.start())
    assert crossing(network, *blocked, probe("other", "10.2.0.2", vlans=[7])) == ["other"]


def test_a_missing_interface_is_reported_and_fills_no_memory(plain, network):
    appliance = plain({"feed": "10.2.0.0/24\n"}, rule=[{"action": "block", "addresses_file": "feed"}])
    settled(appliance)
    sets = network.run(network.sensor, "nft", "list", "sets").count("set ")
    network.run(network.sensor, "ip", "link", "delete", "inside")
    holds(appliance, "wire_unprotected")
    for host in range(3):
        appliance.ask("block", f"host 10.3.0.{host}", "--for", "1h")
    assert network.run(network.sensor, "nft", "list", "sets").count("set ") <= sets


def test_a_failed_start_after_a_crash_does_not_forget_how_the_interfaces_were(plain, network):
    before = network.run(network.sensor, "ethtool", "-k", "inside"), flags(network, "inside")
    appliance = plain(worker=False, failure={"worker_down": "drop"})
    kill(appliance)
    assert "mtu 1536" in network.run(network.sensor, "ip", "link", "show", "inside")
    appliance.configure(dpdk={"eal_args": ["--nonsense"]})
    assert "DPDK did not start" in appliance.run().stderr
    appliance.configure(dpdk={"eal_args": []})
    appliance.start().stop()
    assert "mtu 1500" in network.run(network.sensor, "ip", "link", "show", "inside")
    assert (network.run(network.sensor, "ethtool", "-k", "inside"), flags(network, "inside")) == before


def test_full_size_frames_cross_the_kernel_under_two_tags(plain, network):
    kill(plain(worker=False))
    for host in (network.client, network.server):
        network.run(host, "ip", "link", "set", "eth0", "mtu", "1536")
    packet = ip("10.2.0.1", "10.1.0.2", UDP, udp(999, 7000, b"<probe full>".ljust(1472)))
    assert crossing(network, ethernet(packet, vlans=[0x88A80009, 7])) == ["full"]


def test_a_cut_under_a_running_appliance_lasts_until_its_next_start(plain, network):
    appliance = plain()
    assert "another network namespace" in appliance.ctl("wire", "cut").stderr
    assert ctl(appliance, "wire", "cut").returncode == 0
    holds(appliance, "wire_unprotected")
    assert crossing(network, probe("inspected", "10.2.0.1")) == ["inspected"]
    appliance.stop()
    assert (tables(network), flags(network, "outside")) == ([], {"UP"})
    appliance.start()
    assert tables(network) == ["idslb-wire"]


@pytest.mark.parametrize("renamed", [False, True])
def test_a_start_without_the_setting_ends_it_and_touches_no_other_table(plain, network, renamed):
    network.run(network.sensor, "nft", "add", "table", "netdev", "theirs")
    earlier = plain()
    kill(earlier)
    name = {} if renamed else {"name": earlier.name}
    appliance = plain(worker=False, failure={"worker_down": "drop"}, **name)
    assert tables(network) == ["theirs"]
    appliance.stop()
    assert flags(network, "outside") == {"UP"}


def test_removing_the_package_ends_it(plain, network, tmp_path):
    appliance = plain()
    appliance.stop()
    # The script sees only this appliance's notes, and no systemd.
    (tmp_path / "run" / f"{appliance.name}.wire").mkdir(parents=True)
    script = (CHECKOUT / "debian/dpdk-ids-lb.prerm").read_text()
    script = re.sub("/run/(dpdk-ids-lb|systemd)", f"{tmp_path}/run", script)
    for action, left in (("upgrade", ["idslb-wire"]), ("remove", [])):
        network.run(network.sensor, "sh", "-c", script, "prerm", action)
        assert tables(network) == left


@pytest.mark.threaded
def test_a_flushed_ruleset_and_a_replaced_interface_are_mended(plain, network):
    appliance = plain(rule=[{"action": "block", "filter": "host 10.2.0.1"}])
    stream = network.start_numbered(500)
    for _ in range(3):
        network.run(network.sensor, "nft", "flush", "ruleset")
        wait_for(lambda: "fwd to" in network.run(network.sensor, "nft", "list", "ruleset"), "the table")
        assert stream.report()["twice"] == 0
    assert "flush ruleset" in appliance.stderr()

    network.replace_interface(network.server, "inside")
    wait_for(
        lambda: network.run(network.sensor, "nft", "list", "ruleset").count('fwd to "inside"'), "the table"
    )
    wait_for(lambda: "made again" in appliance.stderr(), "the port")
    assert stream.report()["twice"] == 0
    settled(appliance)
    kill(appliance)
    assert crossing(network, probe("blocked", "10.2.0.1"), probe("other", "10.2.0.2")) == ["other"]
    assert flags(network, "inside") == {"UP", "PROMISC"}


def test_without_the_setting_the_kernel_forwards_only_while_the_appliance_starts(plain, network):
    appliance = plain(failure={"worker_down": "pass"})
    assert (tables(network), appliance.status()["wire"]) == ([], None)
    assert crossing(network, probe("once", CLIENT[4])) == ["once"]
    kill(appliance)
    assert (tables(network), "no appliance" in ctl(appliance, "health").stderr) == ([], True)


@pytest.mark.parametrize("driver", ["mlx5_core", "vfio-pci"])
def test_a_card_needs_its_kernel_interface(make, network, tmp_path, driver):
    ports = [{"name": "a", "device": "fe:00.0", "peer": "b"}, {"name": "b", "device": "fe:00.1"}]
    for function, interface in enumerate(("outside", "inside")):
        (card := tmp_path / f"pci/0000:fe:00.{function}").mkdir(parents=True)
        (card / "vendor").write_text("0x15b3")
        (card / "device").write_text("0x101d")
        (card / "driver").symlink_to(driver)
        if driver == "mlx5_core":
            (card / "net" / interface).mkdir(parents=True)
    appliance = make(port=ports, failure=PASS)

    def with_cards(option):
        command = f"mount --bind {tmp_path}/pci /sys/bus/pci/devices && "
        command += shlex.join(map(str, appliance.command(option)))
        return run("ip", "netns", "exec", network.sensor, "sh", "-c", command)

    results = [with_cards(option) for option in ("--check", "--forward-wire", "--lower-links")]
    if driver == "vfio-pci":
        assert [(each.returncode, "bypass_switch" in each.stderr) for each in results[:2]] == [(2, True)] * 2
        assert "bypass_switch" in with_cards("--check-host").stdout
        assert tables(network) == []
    else:
        assert [each.returncode for each in results] == [0, 0, 0], results
        assert crossing(network, probe("other", "10.2.0.2")) == ["other"]
