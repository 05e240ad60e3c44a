"""Connections that are older than their Suricata."""

import os
import signal

import pytest

from harness.appliance import wait_for
from harness.frames import ACK, RST, Conversation, fragments
from harness.rules import event_rules
from support import ATTACK, Rig, suricata_settings

pytestmark = pytest.mark.sanitized
PASS = {"worker_down": "pass"}
INSPECT = {"existing_connections": "inspect"}
# An operator who drops on every stream and parser event.
STRICT = event_rules().replace("\nalert pkthdr", "\n#").replace("\nalert tcp", "\ndrop tcp")


def crash(appliance):
    os.kill(pid := appliance.status()["instances"][0]["pid"], signal.SIGKILL)
    appliance.wait_until(lambda status: status["instances"][0]["pid"] != pid, "the death")
    appliance.wait_for_workers()


def freeze(appliance):
    os.kill(pid := appliance.status()["instances"][0]["pid"], signal.SIGSTOP)
    appliance.wait_until(lambda status: status["events"]["freezes"], "the freeze")
    os.kill(pid, signal.SIGCONT)
    appliance.wait_for_workers()


def restart(appliance):
    appliance.stop()
    appliance.start()


def end_drain(appliance):
    appliance.ask("restart-workers", "--drain", "0.1s")


@pytest.mark.parametrize("event", [crash, freeze, restart, end_drain])
def test_old_connections_go_on_and_their_attacks_are_blocked(inline, network, event):
    network.serve_keep_alive()
    appliance = inline(ATTACK, failure=PASS)
    idle, busy = network.connect(4), network.connect(2)
    busy.order("get", "/for/5", 60)
    event(appliance)
    assert idle.get("/attack", 1) == ["TimeoutError"] * 4
    assert all(isinstance(size, int) for size in busy.answer())
    assert busy.get("/") == [5, 5]
    assert busy.get("/attack", 1) == ["TimeoutError"] * 2
    assert appliance.status()["flows"]["orphaned"] == 0


def test_an_inline_ids_alerts_on_old_connections_after_a_restart(inline, network):
    network.serve_keep_alive()
    appliance = inline(ATTACK, mode="inline-ids", failure=INSPECT)
    idle, busy = network.connect(4), network.connect(2)
    busy.order("get", "/for/5", 60)
    restart(appliance)
    assert all(isinstance(size, int) for size in busy.answer())
    appliance.settled(0)  # an IDS cannot slow the downloads, and sheds while they fill its worker
    idle.get("/attack")
    busy.get("/attack")
    appliance.stop()
    assert len({alert["src_port"] for alert in appliance.events("alert")}) == 6


@pytest.mark.parametrize(
    ("failure", "midstream", "alerts", "says_so"),
    [(INSPECT, "no", 1, False), ({}, "yes", 1, False), ({}, "no", 0, True)],
    ids=["by the appliance", "by the yaml", "by neither"],
)
def test_a_tap_has_old_connections_picked_up_or_says_so(make, tmp_path, failure, midstream, alerts, says_so):
    socket = tmp_path / "command.socket"
    suricata = suricata_settings(
        f"stream.midstream={midstream}", "unix-command.enabled=yes", f"unix-command.filename={socket}"
    )
    rig = Rig(make, ATTACK, mode="ids", failure=failure, suricata=suricata)
    wait_for(socket.exists, "the appliance to read the yaml")
    flow = Conversation()
    rig.send(flow.request("/attack"), flow.reply())
    rig.appliance.ask("reload")
    rig.appliance.stop()
    assert len(rig.appliance.events("alert")) == alerts
    assert rig.appliance.stderr().count("connections that are open already") == says_so


@pytest.mark.parametrize("lane", ["on", "off"])
def test_an_error_that_comes_from_the_pick_up_drops_nothing(make, lane):
    rig = Rig(make, ATTACK + STRICT, failure=PASS | {"adopt_window": 0}, suricata={"fast_lane": lane})
    rig.connect(flow := Conversation())
    rig.send(flow.request("/"))
    early = flow.reply(b"HTTP/1.1 200 OK\r\n\r\n")
    crash(rig.appliance)
    rig.reply(*(flow.reply(b"\x16\x03\x01 in the middle") for _ in range(3)), early)
    rig.send(flow.send(b"SSH-2.0-\x00\xff\r\n" + bytes(200)))
    flow.sequence[1] += 2**30
    assert rig.send(flow.send(b"more"))["outcomes"]["inspected_drop"] == 0

    stranger = Conversation(client_port=2).send(b"never opened")
    assert rig.send(stranger)["outcomes"]["inspected_drop"] == 1


def test_an_attack_after_a_keep_alive_probe_is_blocked(make):
    rig = Rig(make, ATTACK, failure=PASS)
    rig.connect(flow := Conversation())
    crash(rig.appliance)
    flow.sequence[0] -= 1
    rig.send(flow.send())
    flow.sequence[0] += 1
    rig.reply(flow.reply())
    assert rig.send(flow.request("/attack"))["outcomes"]["inspected_drop"] == 1


def test_reset_ends_an_old_connection_at_both_ends(make):
    rig = Rig(make, ATTACK, failure=PASS | {"existing_connections": "reset"})
    rig.connect(flow := Conversation())
    crash(rig.appliance)
    assert rig.send(flow.request("/"))["causes"]["missed_drop"] == {"orphaned": 1}
    assert [wire.frames[-1][47] & ~ACK for wire in (rig.outside, rig.inside)] == [RST, RST]


def test_a_bypassed_connections_fragmented_segment_passes(make):
    rig = Rig(make, ATTACK, rule=[{"action": "bypass", "filter": "tcp port 80"}])
    rig.connect(flow := Conversation())
    pieces = [flow.wrap(piece, False) for piece in fragments(flow.packet(False, bytes(100)), 64, 1)]
    rig.send(*pieces)
    assert rig.inside.frames[-len(pieces) :] == pieces


@pytest.mark.parametrize(
    "suricata",
    [
        {"args": ["--disable-detection"]},
        suricata_settings(
            "multi-detect.enabled=yes", "multi-detect.default=yes", "multi-detect.selector=direct"
        ),
    ],
    ids=["no detection", "tenants"],
)
def test_a_connection_is_picked_up_by_an_engine_that_has_no_fast_lane(make, suricata):
    rig = Rig(make, ATTACK, failure={"worker_down": "pass"}, suricata=suricata)
    rig.connect(flow := Conversation())
    crash(rig.appliance)
    before = rig.settle()["outcomes"]["inspected_pass"]
    assert rig.send(flow.request("/index"))["outcomes"]["inspected_pass"] == before + 1
