"""Crashes, freezes, the emergency switch and link failures."""

import os
import signal
import socket
import time

import pytest

from harness.appliance import wait_for
from harness.chaos import kill_workers
from harness.frames import ACK, SYN, UDP, Conversation, ethernet
from support import (
    ATTACK,
    Rig,
    nonzero,
    offer,
    start_downloads,
    suricata_by_hand,
    suricata_settings,
    udp_flows,
    uninspected,
)

LACP = ethernet(bytes([1, 1]) + bytes(108), 0x8809, macs=bytes.fromhex("0180c2000002 020000000001"))
ORPHANS_PASS = {"worker_down": "pass", "existing_connections": "pass"}
PASS = ORPHANS_PASS | {"adopt_window": 0, "freeze_timeout": "300ms"}
FAULTS = pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])


def strike(appliance, fault, instance=0):
    os.kill(pid := appliance.status()["instances"][instance]["pid"], fault)
    return pid


def recover(appliance, pid, fault):
    if fault == signal.SIGSTOP:
        os.kill(pid, signal.SIGCONT)
    else:
        appliance.wait_until(
            lambda status: all(each["pid"] != pid for each in status["instances"]), "the death"
        )
    return appliance.wait_for_workers()


@FAULTS
def test_under_pass_every_download_survives(inline, network, tmp_path, fault):
    appliance = inline(ATTACK, failure=PASS, suricata={"instances": 2}, balance={"key": "five-tuple"})
    downloads = start_downloads(network, tmp_path, 3, 16)
    others_missed = appliance.status()["workers"][1]["missed"]
    pid = strike(appliance, fault)
    appliance.wait_until(
        lambda status: status["events"]["freezes"] or status["causes"]["missed"].get("orphaned"), "the loss"
    )
    for attack in [network.start_curl("/attack", timeout=1) for _ in range(8)]:
        assert attack.communicate()[0] == b""
    assert all(downloads())
    status = recover(appliance, pid, fault)
    assert uninspected(status)[1] == 0
    assert status["workers"][1]["missed"] - others_missed <= status["causes"]["missed_drop"].get("slowed", 0)
    assert (network.curl("/index"), network.curl("/attack", timeout=1)) == (b"hello\n", None)


@FAULTS
def test_under_drop_no_attack_passes_and_lacp_does(inline, network, fault):
    appliance = inline(ATTACK, failure={"freeze_timeout": "300ms"})
    assert network.curl("/index")
    listener = network.start(
        network.server, "tcpdump", "-c1", "--immediate-mode", "-Qin", "-i", "eth0", "ether proto 0x8809"
    )
    pid = strike(appliance, fault)
    attacks = [network.start_curl("/attack", timeout=2) for _ in range(4)]
    wait_for(lambda: network.send_frame(network.client, LACP) or listener.poll() == 0, "LACP")
    assert {attack.communicate()[0] for attack in attacks} == {b""}
    assert recover(appliance, pid, fault)["outcomes"]["missed_drop"] > 0
    assert (network.curl("/index"), network.curl("/attack", timeout=1)) == (b"hello\n", None)


@pytest.mark.sanitized
def test_a_frozen_workers_late_writes_and_verdicts_harm_nothing(make):
    rig = Rig(make, worker=["--scribble", "--bypass"], failure=PASS)
    rig.worker.send_signal(signal.SIGSTOP)
    frames = [flow.send(b"intact") for flow in udp_flows(50)]
    status = rig.send(*frames)
    assert (status["workers"][0]["state"], status["health"]["state"]) == ("frozen", "degraded")
    rig.worker.send_signal(signal.SIGCONT)
    status = rig.appliance.wait_for_workers()
    assert rig.inside.frames == frames
    assert (nonzero(status["outcomes"]), status["flows"]["bypassed"], status["mempools"][0]["in_use"]) == (
        {"missed": 50},
        0,
        0,
    )


def test_the_shortest_freeze_timeout_still_finds_a_freeze(make):
    rig = Rig(make, worker=[], failure=PASS | {"freeze_timeout": "1ms"})
    rig.worker.send_signal(signal.SIGSTOP)
    assert rig.send(udp_flows(1)[0].send())["causes"]["missed"] == {"worker_down": 1}


def test_a_drop_is_answered_before_the_next_packet_can_crash_the_worker(make, tmp_path):
    # The script stands in for a packet that Suricata never finishes.
    (tmp_path / "hang.lua").write_text("function init() return {} end function match() while true do end end")
    rules = "drop udp any any -> any 1 (sid:1;)\nalert udp any any -> any 2 (lua:hang.lua; sid:2;)\n"
    limitless = suricata_settings(
        f"default-rule-path={tmp_path}", "security.lua.allow-rules=yes", "security.lua.max-instructions=0"
    )
    rig = Rig(make, rules, failure=PASS | {"freeze_timeout": "1h"}, suricata=limitless)
    attack, fatal = (Conversation(server_port=port, protocol=UDP).send(b"x") for port in (1, 2))
    pid = strike(rig.appliance, signal.SIGSTOP)
    offer(rig, [attack, fatal])
    os.kill(pid, signal.SIGCONT)
    wait_for(lambda: rig.appliance.events("alert"), "the alert")
    os.kill(pid, signal.SIGKILL)
    rig.settle()
    assert rig.inside.frames == [fatal]


def test_a_dead_workers_verdicts_are_not_held_against_the_next(make):
    rig = Rig(make, worker=[], failure=PASS)
    frames = [flow.send() for flow in udp_flows(10)]
    rig.send(*frames)
    rig.worker.send_signal(signal.SIGSTOP)
    rig.send(*frames)
    rig.worker.kill()
    rig.appliance.wait_until(lambda status: status["workers"][0]["state"] == "absent", "its end")
    rig.appliance.start_plain_worker()
    assert nonzero(rig.send(*frames)["outcomes"]) == {"inspected_pass": 20, "missed": 10}


def test_losing_a_worker_is_no_way_in(make):
    rig = Rig(make, ATTACK, failure=PASS)
    blocked, orphan, unknown = (Conversation(client_port=port) for port in (1, 2, 3))
    rig.connect(blocked)
    rig.connect(orphan)
    rig.send(blocked.request("/attack"))
    recover(rig.appliance, strike(rig.appliance, signal.SIGKILL), signal.SIGKILL)

    frames = [flow.send(b"more") for flow in (blocked, orphan, unknown)]
    assert rig.send(*frames)["causes"]["missed"] == {"orphaned": 1}
    assert [frame in rig.inside.frames for frame in frames] == [False, True, False]
    rig.connect(reused := Conversation(client_port=2, sequence=[5_000_000, 7_000_000]))
    rig.send(attack := reused.request("/attack"))
    assert attack not in rig.inside.frames


def test_a_released_connection_whose_worker_has_gone_is_an_orphan(make):
    rig = Rig(make, ATTACK, failure=PASS)
    rig.connect(flow := Conversation())
    rig.appliance.ask("block", "tcp")
    recover(rig.appliance, strike(rig.appliance, signal.SIGKILL), signal.SIGKILL)
    rig.appliance.ask("release", "tcp")
    assert rig.send(flow.send(b"more"))["causes"]["missed"] == {"orphaned": 1}


def test_earlier_connections_are_adopted_for_a_while_and_only_if_both_ends_speak(make):
    rig = Rig(make, worker=[], failure=ORPHANS_PASS | {"adopt_window": "5s"})
    real, forged, late = (Conversation(client_port=port) for port in (1, 2, 3))
    rig.outside.send([real.send(b"x"), forged.send(b"x"), forged.reply(b"from the wrong side")])
    rig.settle()
    rig.reply(real.reply(b"x"))
    rig.appliance.wait_until(lambda status: status["uptime_seconds"] > 5.5, "the window to close")
    frames = [flow.send(b"later") for flow in (real, forged, late)]
    assert rig.send(*frames)["causes"]["missed"] == {"predates": 4}
    assert [seen.frame for seen in rig.seen()][1:] == frames[1:]


def test_downloads_survive_a_restart_of_the_appliance_itself(inline, network, tmp_path):
    appliance = inline(ATTACK, failure=ORPHANS_PASS)
    downloads = start_downloads(network, tmp_path, 4, 3)
    appliance.stop()
    appliance.start()
    assert all(downloads())
    assert appliance.status()["causes"]["missed"]["predates"] > 0


def test_kills_at_random_moments_leave_the_pool_whole(inline, network, tmp_path):
    kills = int(os.environ.get("IDSLB_KILLS", 12))
    appliance = inline(ATTACK, failure={"worker_down": "pass"}, suricata={"launch": False})
    load = network.start_curl(
        "/bytes/1000000?[1-99999]", "--limit-rate", "5M", "-o", "/dev/null", timeout=10 * kills
    )
    sizes = kill_workers(appliance, kills, suricata_by_hand(appliance, "."))
    assert load.poll() is None
    load.kill()

    status = appliance.wait_until(lambda status: status["mempools"][0]["in_use"] == 0, "every mbuf")
    assert status["outcomes"]["inspected_pass"] > 0 < status["outcomes"]["missed"]
    assert sizes[-1] - sizes[len(sizes) // 2] < 1024
    assert network.curl("/attack", timeout=1) is None


def overloaded_rig(make, **config):
    """A worker that holds all that it is sent."""
    rig = Rig(
        make,
        worker=[],
        dpdk={"ring_size": 256},
        failure={"worker_down": "pass", "overload": "pass", "freeze_timeout": "1h"},
        **config,
    )
    rig.connect(elephant := Conversation(client_port=1))
    for _ in range(20):
        rig.reply(*(elephant.reply(bytes(1400)) for _ in range(50)))
    rig.connect(mouse := Conversation(client_port=2))
    rig.worker.send_signal(signal.SIGSTOP)
    return rig, elephant, mouse


def test_overload_sheds_the_elephant_and_keeps_room_for_small_flows(make):
    rig, elephant, mouse = overloaded_rig(make)
    shed = offer(rig, [elephant.send(bytes(1400)) for _ in range(400)])
    assert 150 < shed["causes"]["missed"]["shed"] == 400 - shed["in_flight"]
    after = offer(rig, [mouse.request("/attack"), udp_flows(1)[0].send()])
    assert after["in_flight"] == shed["in_flight"] + 2


def test_a_syn_flood_is_dropped_and_leaves_inspection_on(make):
    rig, _, mouse = overloaded_rig(make)
    flood = offer(rig, [Conversation(client_port=port).send(flags=SYN) for port in range(100, 1100)])
    assert flood["causes"]["missed_drop"]["opening_limit"] > 800
    after = offer(rig, [mouse.request("/attack")])
    assert (after["in_flight"], after["outcomes"]["missed"]) == (flood["in_flight"] + 1, 0)


def test_under_a_flood_each_step_of_a_handshake_has_more_room_than_the_last(make):
    rig, elephant, _ = overloaded_rig(make)
    before = offer(rig, [elephant.send(bytes(1400)) for _ in range(400)])["in_flight"]
    flood = [Conversation(client_port=port) for port in range(100, 300)]
    syns = [connection.send(flags=SYN) for connection in flood]
    assert offer(rig, syns)["in_flight"] == before + 48
    backscatter = [Conversation(client_port=port).send(flags=SYN | ACK) for port in range(300, 400)]
    assert offer(rig, backscatter)["in_flight"] == before + 48
    assert offer(rig, syns[100:])["in_flight"] == before + 56
    answers = [connection.reply(flags=SYN | ACK) for connection in flood[:48]]
    assert offer(rig, answers, rig.inside)["in_flight"] == before + 64


def test_new_flows_are_steered_to_a_worker_with_room(make):
    rig = Rig(
        make, worker=[], dpdk={"ring_size": 64}, suricata={"instances": 2}, failure={"freeze_timeout": "1h"}
    )
    rig.appliance.start_plain_worker()
    rig.worker.send_signal(signal.SIGSTOP)
    for first in range(0, 400, 20):
        status = offer(rig, [flow.send() for flow in udp_flows(20, first)])
    assert status["outcomes"]["missed_drop"] == 0
    assert 32 <= status["workers"][0]["in_flight"] < 48


def test_enforce_off_forwards_everything_counts_it_and_says_so(inline, network):
    appliance = inline(ATTACK, rule=[{"action": "block", "filter": "ip6 and tcp"}])
    appliance.ask("enforce", "off", "--for", "1h")
    assert network.curl("/attack") == network.curl("/index", version=6) == b"hello\n"
    status = appliance.status()
    assert status["enforce"]["would_drop"] > 10
    assert status["outcomes"]["blocked"] == status["outcomes"]["inspected_drop"] == 0
    assert appliance.ctl("status").stdout.startswith("!! ENFORCEMENT IS OFF")

    assert appliance.ctl("enforce", "on", "--for", "1h").returncode == 2  # it would end in off for good
    appliance.ask("enforce", "off", "--for", "100ms")
    appliance.wait_until(lambda status: status["enforce"]["on"], "the switch to go back")
    assert network.curl("/attack", timeout=1) is None


def test_a_lost_link_takes_its_peer_down_and_both_come_back(inline, network):
    appliance = inline(ATTACK)

    def has_carrier(host):
        return "LOWER_UP" in network.run(host, "ip", "link", "show", "eth0")

    for near, far in ((network.client, network.server), (network.server, network.client)):
        appliance.wait_until(lambda status: status["health"]["state"] == "ok", "both links")
        time.sleep(0.1)
        network.run(near, "ip", "link", "set", "eth0", "down")
        wait_for(lambda far=far: not has_carrier(far), "the far link to go")
        health = appliance.ctl("health")
        assert (health.returncode, "held down" in health.stdout) == (1, True)
        network.run(near, "ip", "link", "set", "eth0", "up")
        wait_for(lambda far=far: has_carrier(far), "the far link to return")
    assert network.curl("/index") == b"hello\n"


@pytest.mark.parametrize("propagate", [True, False])
def test_an_ethdev_follows_its_peer_unless_told_not_to(make, propagate):
    rig = Rig(make, worker=[], ports={"propagate_link": propagate})
    time.sleep(0.1)
    rig.outside.set_carrier(False)
    rig.appliance.wait_until(
        lambda status: not status["ports"][0]["up"] and status["ports"][1]["up"] != propagate, "the links"
    )
    time.sleep(0.2)
    assert rig.inside.describe()["enabled"] != propagate


def test_systemd_hears_of_readiness_life_and_the_stop(make, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(20)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "2000000")
        rig = Rig(make, worker=False)
        assert [systemd.recv(100) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
        assert rig.appliance.ctl("health").returncode == 1  # no worker, and the policy is to drop
        rig.appliance.stop()
        wait_for(lambda: systemd.recv(100) == b"STOPPING=1", "the last word")


def test_with_enforcement_off_drops_lists_what_the_failure_policy_would_drop(make):
    rig = Rig(make, worker=False)
    rig.appliance.ask("enforce", "off")
    assert rig.send(udp_flows(1)[0].send())["causes"]["missed"] == {"enforce_off": 1}
    assert [drop["cause"] for drop in rig.appliance.ask("drops")["drops"]] == ["worker_down"]
