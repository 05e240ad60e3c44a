"""log.events: what the appliance itself did."""

import os
import signal
from ipaddress import ip_address

import pytest

from harness.appliance import wait_for
from harness.frames import UDP, Conversation
from support import ATTACK, Rig, as_nobody, fill, read_lines_of_json, small_disk, udp_flows, yaml_with

EVE = """outputs:
  - eve-log:
      {enabled: yes, filename: eve.json, community-id: true, community-id-seed: 7, types: [alert, flow]}"""


def lines(appliance, action=None):
    events = read_lines_of_json(appliance.folder / appliance.config["log"]["events"])
    return [event for event in events if action in (None, event["idslb"]["action"])]


def details(appliance, action, *keys):
    return [tuple(event["idslb"].get(key) for key in keys) for event in lines(appliance, action)]


@pytest.mark.sanitized
@pytest.mark.threaded
def test_each_thing_that_it_does_to_a_flow_has_a_line_with_suricatas_community_id(make, tmp_path):
    rig = Rig(
        make,
        ATTACK,
        log={"events": "events.json"},
        failure={"worker_down": "pass"},
        suricata={"config": yaml_with(tmp_path, EVE)},
        rule=[{"name": 'tel"net', "action": "block", "filter": "port 23"}],
    )
    appliance = rig.appliance
    rig.connect(old := Conversation(client_port=1))
    crashed = appliance.status()["instances"][0]["pid"]
    os.kill(crashed, signal.SIGKILL)
    wait_for(lambda: appliance.wait_for_workers()["instances"][0]["pid"] != crashed, "another process")
    rig.send(old.send(b"more"), Conversation(client_port=2, server_port=23).handshake()[0])
    rig.send(Conversation("fd00::9", "fd00::2", 3, 53, UDP).send())
    appliance.ask("block", "udp")
    appliance.ask("release", "udp")
    appliance.ask("enforce", "off")
    rig.connect(attack := Conversation(client_port=4))
    rig.send(attack.request("/attack"))
    rig.send(attack.send(b"more"), attack.send(b"more"))
    appliance.stop()

    about_flows = [event for event in lines(appliance) if "src_port" in event]
    keys = ("action", "cause", "rule", "signature_id")
    assert [(event["src_port"], *map(event["idslb"].get, keys)) for event in about_flows] == [
        (1, "orphaned", "orphaned", None, None),
        (1, "inspected", None, None, None),
        (2, "blocked", "rule", 'tel"net', None),
        (3, "blocked", "operator", None, None),
        (3, "inspected", None, None, None),
        (4, "blocked", "suricata", None, None),
        (4, "forgiven", "signature", None, 1),
        (4, "forgiven", "suricata", None, 1),
    ]

    def identity(event):
        addresses = [ip_address(event[key]) for key in ("src_ip", "dest_ip")]  # eve spells out IPv6's zeros
        return *addresses, *map(event.get, ("src_port", "dest_port", "proto", "in_iface", "community_id"))

    in_eve = set(map(identity, appliance.events("flow")))
    assert {identity(event) for event in about_flows if event["src_port"] > 2} <= in_eve


def test_commands_are_logged_with_their_user_across_a_rotation(make, public_folder):
    appliance = Rig(make, worker=[], log={"events": "events.json"}, control={"group": "nogroup"}).appliance
    order = ("--name", appliance.name, "block", "port\n80", "--for", "100ms")
    assert as_nobody(public_folder, "idslbctl", *order).returncode == 0
    appliance.ctl("unblock", "port 1")
    wait_for(lambda: lines(appliance, "order_ended") and lines(appliance, "command_failed"), "the lines")
    assert details(appliance, "command", "command", "user", "request") == [
        ("block", "nobody", {"operand": "port\n80", "for": "100ms"}),
        ("unblock", "root", {"operand": "port 1"}),
    ]
    (appliance.folder / "events.json").rename(appliance.folder / "events.1")
    appliance.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in appliance.stderr(), "the reload")
    appliance.stop()
    assert details(appliance, None, "command", "by") == [("reload", "SIGHUP")]


def test_a_flood_and_a_full_disk_are_counted(make, tmp_path, cleanup):
    disk = small_disk(tmp_path, cleanup)
    rig = Rig(
        make, worker=[], log={"events": disk / "events.json"}, rule=[{"action": "block", "filter": "udp"}]
    )
    filler = fill(disk)
    rig.send(*(flow.send() for flow in udp_flows(10)))
    rig.appliance.wait_until(lambda status: status["conditions"]["event_log_failing"], "the condition")
    filler.unlink()
    rig.appliance.wait_until(lambda status: status["health"]["state"] == "ok", "its end")
    for first in range(10, 8010, 2000):
        rig.send(*(flow.send() for flow in udp_flows(2000, first)))
    summary = rig.appliance.stop()
    written = len(lines(rig.appliance, "blocked"))
    left_out = sum(count for (count,) in details(rig.appliance, "left_out", "events"))
    assert summary["event_log"] == {"written": written, "left_out": left_out}
    assert (written + left_out, left_out >= 10) == (summary["outcomes"]["blocked"], True)


def test_a_file_that_cannot_be_written_is_refused(make):
    result = make(mode="ids", port=[{"device": "net_null0"}], log={"events": "absent/events.json"}).run()
    assert (result.returncode, "Check log.events" in result.stderr) == (2, True)
