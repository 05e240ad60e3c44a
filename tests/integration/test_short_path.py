"""The short path against stock Suricata, and proof that each of its checks is needed and tested."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field

import pytest

from harness.appliance import BUILD, CHECKOUT
from harness.compare import REPEATABLE, assert_same_events, fields_of
from harness.frames import write_pcap, write_timed_pcap
from harness.rules import event_rules
from near_misses import CLIENT, RULES, SETTINGS, YAML, Flows, near_misses
from support import Rig, run, run_suricata

SOURCES = CHECKOUT / "plugins/suricata/internals/short_path"
CHECKS = [
    f"{path.name}:{number}"
    for path in sorted(SOURCES.glob("*.c"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if line.lstrip().startswith("REQUIRE(")
]


@dataclass
class Trial:
    mode: str
    settings: list = field(default_factory=list)
    rules: str = field(default_factory=event_rules)


TRIALS = {
    "ids": Trial("ids"),
    "ips": Trial("ips"),
    "no signature on overlaps": Trial("ids", rules=""),
    "payloads of TLS": Trial("ips", ["app-layer.protocols.tls.encryption-handling=full"]),
    "frames": Trial("ips", rules='alert tls any any -> any any (frame:tls.data; content:"x"; sid:20;)'),
}


def counters_of(events):
    stats = [event["stats"] for event in events if event["event_type"] == "stats"][-1]
    return fields_of({part: stats[part] for part in ("decoder", "tcp", "app_layer")})


@pytest.fixture(scope="module")
def compare(tmp_path_factory, quic_handshake):
    """Returns the lane's counters. Stock Suricata runs once for each trial."""
    folder = tmp_path_factory.mktemp("near-misses")
    capture = write_timed_pcap(folder / "in.pcap", near_misses(quic_handshake))
    (folder / "more.yaml").write_text(YAML)
    stock = {}

    def run_trial(make, name, plugin=None):
        trial = TRIALS[name]
        options = [*REPEATABLE, "--init-errors-fatal", "--include", folder / "more.yaml"]
        options += [word for each in SETTINGS + trial.settings for word in ("--set", each)]
        suricata = {"args": ["-S", "test.rules", *options], "fast_lane": "verify"} | (plugin or {})
        appliance = make(trial.rules + RULES, mode=trial.mode, suricata=suricata)
        if name not in stock:
            ips = ["--simulate-ips"] if trial.mode == "ips" else []
            stock[name] = run_suricata(
                capture, appliance.folder / "test.rules", folder / name, *options, *ips
            )
        verified = appliance.replay(capture)["fast_lane"]
        assert verified["mismatches"] == 0, (appliance.logs / "0/console.log").read_text()

        shutil.rmtree(appliance.logs)
        appliance.configure(suricata={"fast_lane": "on"})
        lane = appliance.replay(capture)["fast_lane"]
        assert_same_events(appliance.events(), stock[name])
        assert counters_of(appliance.events()) == counters_of(stock[name])
        return lane, verified, stock[name]

    return run_trial


@pytest.mark.parametrize("name", TRIALS)
@pytest.mark.sanitized
def test_near_misses_give_stock_suricatas_events_and_counters(make, compare, name):
    lane, verified, stock = compare(make, name)
    assert {event["alert"]["signature_id"] for event in stock if "alert" in event} >= set(range(1, 9))
    assert lane["short_packets"] > 1000
    # A packet takes the lane while Suricata's flow manager has its flow.
    assert verified["short_packets"] == pytest.approx(lane["short_packets"], rel=0.02)


def check_reload(make, plugin=None):
    rig = Rig(make, mode="inline-ids", suricata=plugin or {})
    flows = Flows([])
    flow = flows.udp()
    assert rig.send(*flows.frames)["fast_lane"]["short_packets"] > 0
    (rig.appliance.folder / "test.rules").write_text("alert udp any any -> any any (dsize:100; sid:1;)")
    rig.appliance.ask("reload-rules")
    flow.emit(flow.datagram())
    rig.send(flows.frames[-1])
    assert len(rig.appliance.events("alert")) == 1


def test_the_first_packet_after_a_reload_meets_the_new_rules(make):
    check_reload(make)


def check_shunt(make, plugin=None):
    flows = Flows([])
    flows.udp().chat(20)
    appliance = make(mode="ids", bypass={"after_packets": 20}, suricata=plugin or {})
    summary = appliance.replay(write_pcap(appliance.folder / "in.pcap", flows.frames))
    assert summary["fast_lane"]["short_packets"] > 0
    assert "bypass" in appliance.events("flow")[0]["flow"]


def test_a_flow_on_the_short_path_is_shunted(make):
    check_shunt(make)


def check_reading(make, plugin=None):
    rig = Rig(make, mode="inline-ids", suricata=plugin or {})
    flows = Flows([])
    flow = flows.tcp().tls()
    flow.send(CLIENT, bytes(100), edit=lambda packet: packet[:-1] + b"\1", stays=True)
    flow.rest()
    rig.send(*flows.frames)
    assert "bad_checksum" in json.dumps(rig.appliance.ask("flows"))
    flows.frames.clear()
    flow.chat()
    rig.send(*flows.frames)
    assert "bad_checksum" not in json.dumps(rig.appliance.ask("flows"))


def test_a_flow_that_is_read_again_is_no_longer_shown_as_unread(make):
    check_reading(make)


@pytest.fixture(scope="module")
def plugin_with_removable_checks(tmp_path_factory):
    """IDSLB_REMOVED_CHECK names the file and line of the check that it leaves out."""
    folder = tmp_path_factory.mktemp("plugin")
    (folder / "removable.h").write_text("""
        #include <stdlib.h>
        #include <string.h>
        #define TEXT_OF(line) #line
        #define PLACE(line) __FILE_NAME__ ":" TEXT_OF(line)
        #define REQUIRE(condition) \\
            if (!(condition) && strcmp(getenv("IDSLB_REMOVED_CHECK"), PLACE(__LINE__)) != 0) return false
    """)
    commands = run("ninja", "-C", BUILD, "-t", "commands", "idslb-suricata.so", check=True).stdout
    *compilations, link = commands.splitlines()
    for command in compilations:
        if source := re.search(r"short_path/(\w+)\.c$", command):
            words = shlex.split(command)
            built, changed = words[words.index("-o") + 1], f"{folder}/{source[1]}.o"
            words = [word.replace(built, changed) for word in words]
            subprocess.run([*words, "-w", "-include", folder / "removable.h"], cwd=BUILD, check=True)
            link = link.replace(built, changed)
    subprocess.run([*shlex.split(link), "-o", folder / "idslb-suricata.so"], cwd=BUILD, check=True)
    return {"plugin": folder / "idslb-suricata.so"}


def fails_a_test(make, compare, plugin):
    tests = [
        *(lambda name=name: compare(make, name, plugin) for name in TRIALS),
        *(lambda check=check: check(make, plugin) for check in (check_shunt, check_reload, check_reading)),
    ]
    try:
        for test in tests:
            test()
    except (AssertionError, RuntimeError) as failure:
        print(os.environ["IDSLB_REMOVED_CHECK"], failure)
        return True
    return False


@pytest.mark.exhaustive
@pytest.mark.parametrize("check", ["none", *CHECKS])
def test_removing_any_one_check_fails_a_test(make, compare, plugin_with_removable_checks, monkeypatch, check):
    monkeypatch.setenv("IDSLB_REMOVED_CHECK", check)
    assert fails_a_test(make, compare, plugin_with_removable_checks) == (check != "none")
