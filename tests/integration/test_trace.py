"""idslbctl trace, on live packets and with real Suricata."""

import json
import subprocess

import pytest

from harness.frames import UDP, Conversation
from harness.layers import vxlan
from support import ATTACK, Rig, udp_flows

pytestmark = [pytest.mark.sanitized, pytest.mark.threaded]


def start_trace(rig, *arguments):
    """Returns a function that waits for its output."""
    command = ["idslbctl", "--name", rig.appliance.name, "trace", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    rig.appliance.wait_until(lambda status: status["tracing"], "the trace to start")
    return lambda: process.communicate(timeout=30)[0]


def steps_of(packet):
    return [(step["machine"], step["from"], step["event"], step["to"]) for step in packet["steps"]]


def test_it_shows_each_step_of_the_matching_packets_and_of_no_other(make):
    rig = Rig(make, ATTACK, rule=[{"name": "web", "action": "inspect", "filter": "port 80"}])
    flow = Conversation()
    output = start_trace(rig, "tcp port 80", "--limit", "6", "--for", "1m", "--json")
    rig.send(udp_flows(1)[0].send())
    rig.connect(flow)
    for frame in (flow.send(), flow.request("/attack"), flow.send(b"more"), flow.send(b"past the limit")):
        rig.send(frame)
    syn, syn_ack, _, plain, attack, later = json.loads(output())["packets"]

    assert (syn["port"], syn_ack["port"], syn_ack["src_port"], syn_ack["tcp_flags"]) == (
        "outside",
        "inside",
        80,
        "SA",
    )
    assert steps_of(syn) == [("connection", "unseen", "syn", "syn_sent")]
    assert (plain["rule"], plain["worker"], plain["outcome"]) == (
        "web",
        {"instance": 0, "thread": 0},
        "inspected_pass",
    )
    assert attack["verdict"] == {"action": "drop", "reason": "signature", "signature_id": 1, "flow": "block"}
    assert steps_of(attack)[1:] == [
        ("coverage", "whole", "let_go", "skipped"),
        ("verdict", "inspect", "suricata", "block"),
    ]
    assert (later["worker"], later["outcome"], later["cause"]) == (None, "blocked", "suricata")


def test_it_ends_with_its_time_or_the_next_trace_and_reads_as_text(make):
    rig = Rig(make, ATTACK, rule=[{"name": "no telnet", "action": "block", "filter": "port 23"}])
    first = start_trace(rig, "udp port 23", "--for", "1m")
    rig.send(Conversation(server_port=23, protocol=UDP, wrap=vxlan()).send())
    assert rig.appliance.ask("trace", "port 1", "--for", "0.1s") == {"packets": []}
    lines = [" ".join(line.split()) for line in first().splitlines()]
    assert lines[1:] == [
        "port outside",
        "flow blocked, client_only, coverage whole",
        "rule no telnet",
        "verdict inspect; on rule it becomes block",
        "connection unseen; on data it becomes client_only",
        "outcome blocked (rule)",
        "1 packets were traced.",
    ]


def test_a_packet_that_gets_no_verdict_has_the_policys_outcome(make):
    rig = Rig(make, worker=False, failure={"worker_down": "pass"})
    output = start_trace(rig, "udp", "--limit", "1", "--json")
    rig.send(udp_flows(1)[0].send())
    (packet,) = json.loads(output())["packets"]
    assert (packet["verdict"], packet["outcome"], packet["cause"]) == (None, "missed", "worker_down")


def test_it_is_bounded(make):
    appliance = Rig(make, worker=False).appliance
    for arguments, words in ((["--limit", "1001"], "1 to 1000"), (["--for", "11m"], "10m")):
        result = appliance.ctl("trace", "tcp", *arguments)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr
