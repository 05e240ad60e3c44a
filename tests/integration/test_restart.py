"""Replacing, adding and reloading Suricata under real TCP."""

import json
import shutil
import threading

import pytest

from harness.appliance import wait_for
from support import ATTACK, Rig, is_running, start_downloads, uninspected

MORE_RULES = 'drop http any any -> any any (http.uri; content:"/new"; sid:2;)\n'


class Requests:
    """Sends a harmless request and an attack, over and over."""

    def __init__(self, network):
        self.harmless, self.attacks = [], []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._send, args=[network])
        self._thread.start()

    def _send(self, network):
        while not self._done.wait(0.15) and len(self.attacks) < 400:
            self.harmless.append(network.start_curl("/index"))
            self.attacks.append(network.start_curl("/attack", timeout=2))

    def results(self):
        self._done.set()
        self._thread.join()
        return ({curl.communicate()[0] for curl in curls} for curls in (self.harmless, self.attacks))


def pids(status):
    return [each["pid"] for each in status["instances"]]


def test_restart_workers_loses_no_connection_and_misses_no_attack(inline, network, tmp_path):
    appliance = inline(ATTACK, suricata={"instances": 2}, balance={"key": "five-tuple"})
    before, at_start = pids(appliance.status()), uninspected(appliance.status())
    downloads = start_downloads(network, tmp_path, 5)
    requests = Requests(network)
    (appliance.folder / "test.rules").write_text(ATTACK + MORE_RULES)
    result = appliance.ask("restart-workers")["instances"]
    harmless, attacks = requests.results()

    assert (harmless, attacks, all(downloads())) == ({b"hello\n"}, {b""}, True)
    assert [(each["old_pid"], each["rules_loaded"], each["outlasted"]) for each in result] == [
        (pid, 2, 0) for pid in before
    ]
    assert network.curl("/new", timeout=1) is None
    summary = appliance.stop()
    assert uninspected(summary) == at_start
    assert not set(before) & set(pids(summary))
    assert sum(alert["alert"]["signature_id"] == 1 for alert in appliance.events("alert")) == len(
        requests.attacks
    )
    current = [
        json.loads(line) for log in appliance.logs.glob("*/eve.json") for line in log.read_text().splitlines()
    ]
    assert any(event.get("alert", {}).get("signature_id") == 2 for event in current)
    flows = [event["flow"] for event in current if event["event_type"] == "flow"]
    assert sum(flow["bytes_toclient"] > 300_000 for flow in flows) == 6


def test_a_download_that_outlasts_the_drain_goes_on_as_an_orphan(inline, network, tmp_path):
    appliance = inline(ATTACK, failure={"existing_connections": "pass", "adopt_window": 0})
    download = start_downloads(network, tmp_path, 7, 1)
    assert appliance.ask("restart-workers", "0", "--drain", "0.5s")["instances"][0]["outlasted"] == 1
    assert network.curl("/attack", timeout=1) is None
    assert download() == [True]
    assert appliance.stop()["causes"]["missed"]["orphaned"] > 0


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("test.rules", "drop nonsense\n", "loaded no rules"),
        ("suricata.yaml", "not: [yaml", "exited with status"),
    ],
)
def test_the_old_process_carries_on_if_the_new_one_is_unfit(inline, network, file, text, words):
    appliance = inline(ATTACK)
    appliance.configure(
        suricata={"config": shutil.copy(appliance.config["suricata"]["config"], appliance.folder)}
    )
    appliance.ask("reload")
    before = pids(appliance.status())
    (appliance.folder / file).write_text(text)
    result = appliance.ctl("restart-workers")
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr
    appliance.wait_until(lambda status: pids(status) == before, "the old process alone")
    assert (network.curl("/index"), network.curl("/attack", timeout=1)) == (b"hello\n", None)


def test_reload_rules_ends_without_traffic_and_stops_at_a_failure(make):
    appliance = Rig(make, ATTACK, suricata={"instances": 2}).appliance
    (appliance.folder / "test.rules").write_text(ATTACK + MORE_RULES + "drop nonsense\n")
    assert [
        (each["rules_loaded"], each["rules_failed"]) for each in appliance.ask("reload-rules")["instances"]
    ] == [(2, 1)] * 2

    (appliance.folder / "test.rules").write_text("drop nonsense\n")
    assert "instance 0 now has no rules" in appliance.ctl("reload-rules").stderr
    status = appliance.status()
    assert [each["rules_loaded"] for each in status["instances"]] == [0, 2]
    assert status["health"] == {
        "state": "degraded",
        "problems": [
            f"instance 0 has no rules, so it detects nothing. See {appliance.logs}/0/console.log",
            "instance 1 has rules that newly failed to load, and are not in force: test.rules:3. "
            f"Mend what {appliance.logs}/1/console.log names, and run: idslbctl reload-rules",
        ],
    }

    (appliance.folder / "test.rules").write_text(ATTACK + "drop nonsense\n")
    assert "not in force" in appliance.ctl("reload-rules").stdout
    assert [name for name, holds in appliance.status()["conditions"].items() if holds] == ["rules_failed"]

    (appliance.folder / "test.rules").write_text(ATTACK)
    appliance.ask("reload-rules")
    assert appliance.status()["health"]["state"] == "ok"


@pytest.mark.parametrize(
    ("args", "state"), [(["-S", "absent.rules"], "degraded"), (["--disable-detection"], "ok")]
)
def test_a_start_without_rules_is_warned_of_unless_it_is_meant(make, args, state):
    appliance = Rig(make, suricata={"args": args}).appliance
    assert appliance.status()["health"]["state"] == state
    assert ("has no rules" in appliance.stderr()) == (state == "degraded")


def test_reload_changes_the_number_of_instances_under_downloads(inline, network, tmp_path):
    appliance = inline(ATTACK, balance={"key": "five-tuple"})
    at_start = uninspected(appliance.status())
    appliance.configure(suricata={"instances": 3})
    assert appliance.ask("reload")["instances"] == 3
    everyone = pids(appliance.wait_for_workers())
    downloads = start_downloads(network, tmp_path, 2, 12)
    appliance.configure(suricata={"instances": 1})
    appliance.ask("reload")
    assert all(downloads())
    status = appliance.wait_until(lambda status: pids(status) == everyone[:1], "the others to leave")
    wait_for(lambda: not any(map(is_running, everyone[1:])), "their exit")
    assert uninspected(status) == at_start


def test_restart_waits_for_slots_when_few_are_spare(make):
    appliance = Rig(make, suricata={"threads": 4}).appliance
    appliance.configure(suricata={"instances": 3})
    appliance.ask("reload")
    appliance.wait_for_workers()
    assert len(appliance.ask("restart-workers")["instances"]) == 3


def test_status_warns_of_an_upgrade_that_could_not_attach(make, tmp_path):
    binary = tmp_path / "suricata"

    def install(script):
        binary.with_suffix(".new").write_text(f"#!/bin/sh\n{script}\n")
        binary.with_suffix(".new").chmod(0o755)
        binary.with_suffix(".new").rename(binary)

    install('exec suricata "$@"')
    appliance = Rig(make, ATTACK, suricata={"binary": binary}).appliance
    install('echo "Error: this plugin was built for another Suricata"; exit 1')
    (problem,) = appliance.wait_until(lambda status: status["health"]["problems"], "the warning")["health"][
        "problems"
    ]
    assert "built for another Suricata" in problem
    install('exec suricata  "$@"')
    appliance.wait_until(lambda status: status["health"]["state"] == "ok", "the trial to succeed")
