"""Datasets and other state of the rules, across instances, reloads and crashes."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from harness.appliance import wait_for
from harness.frames import Conversation, address
from support import (
    ATTACK,
    Rig,
    encoded,
    fill,
    held_at_its_rules,
    is_running,
    leftovers,
    names_in,
    run,
    small_disk,
    suricata_settings,
    suricatasc,
    yaml_with,
)

SETS = {
    "string": ("dns.query", encoded("a.example")),
    "md5": ("dns.query; to_md5", "0a" * 16),
    "sha256": ("dns.query; to_sha256", "0b" * 32),
    "ipv4": ("ip.src", "192.0.2.1"),
    "ip": ("ip.src", "2001:db8::1"),
}


def start_with_a_set(make, tmp_path, rules):
    yaml = yaml_with(
        tmp_path,
        "datasets: {rules: {allow-absolute-filenames: true}}\n"
        f"unix-command: {{enabled: yes, filename: {tmp_path}/command.socket}}",
    )
    appliance = Rig(make, rules, suricata={"config": yaml, "instances": 2}).appliance
    return appliance, [f"/run/dpdk-ids-lb/{appliance.name}/suricata-{number}.sock" for number in range(2)]


def rule_with_a_set(state):
    return f"alert dns any any -> any any (dns.query; dataset:isset,bad,type string,state {state}; sid:2;)\n"


@pytest.mark.sanitized
def test_every_kind_of_dataset_keeps_additions_and_removals(make, tmp_path):
    (tmp_path / "listed").write_text(encoded("listed") + "\n")
    (tmp_path / "context.json").write_text('{"name": "known"}\n')
    rules = [
        f"alert dns any any -> any any ({buffer}; "
        f"dataset:isset,{kind},type {kind},state {tmp_path}/{kind}; sid:{sid};)"
        for sid, (kind, (buffer, _)) in enumerate(SETS.items(), 1)
    ]
    rules += [
        "alert dns any any -> any any (dns.query; "
        f"dataset:isset,listed,type string,load {tmp_path}/listed; sid:8;)",
        "alert dns any any -> any any (dns.query; "
        f"dataset:isset,context,type string,load {tmp_path}/context.json,"
        "format ndjson,value_key name,context_key why; sid:9;)",
    ]
    appliance, (first, _) = start_with_a_set(make, tmp_path, "\n".join(rules))

    def holders(name, kind, value):
        answers = appliance.ctl("suricatasc", f"dataset-lookup {name} {kind} {value}", "--json").stdout
        return [answer["return"] for answer in json.loads(answers)["instances"]].count("OK")

    for kind, (_, value) in SETS.items():
        assert suricatasc(first, f"dataset-add {kind} {kind} {value}")["return"] == "OK"
    for change in (
        f"dataset-add listed string {encoded('added')}",
        f'dataset-add-json context string {encoded("added")} {{"a":1}}',
        f"dataset-remove listed string {encoded('listed')}",
    ):
        assert suricatasc(first, change)["return"] == "OK"
    wait_for(lambda: holders("listed", "string", encoded("listed")) == 0, "the removal")
    for command in ("restart-workers", "reload-rules"):
        appliance.ask(command)
        wait_for(
            lambda: [holders(name, "string", encoded("added")) for name in ("listed", "context")] == [2, 2],
            command,
        )
        assert holders("listed", "string", encoded("listed")) == 0

    (tmp_path / "listed").write_text(encoded("listed") + "\n")  # a new edition of the feed
    appliance.ask("reload-rules")
    wait_for(lambda: holders("listed", "string", encoded("added")) == 2, "the journal")
    assert holders("listed", "string", encoded("listed")) == 2
    appliance.stop()
    assert {kind: (tmp_path / kind).read_text() for kind in SETS} == {
        kind: value + "\n" for kind, (_, value) in SETS.items()
    }
    assert names_in(tmp_path / "listed") == ["listed"]


def test_a_set_that_a_reload_brings_is_shared_and_saved_though_its_writer_dies(make, tmp_path):
    appliance, (first, second) = start_with_a_set(make, tmp_path, ATTACK)
    (appliance.folder / "test.rules").write_text(ATTACK + rule_with_a_set(state := tmp_path / "bad"))
    appliance.ask("reload-rules")
    # The first change is saved at once, and the second would be 10 s later.
    for name in ("early", "late"):
        assert suricatasc(first, f"dataset-add bad string {encoded(name)}")["return"] == "OK"
        lookup = f"dataset-lookup bad string {encoded(name)}"
        wait_for(lambda lookup=lookup: suricatasc(second, lookup)["return"] == "OK", "the other instance")
    os.kill(appliance.status()["instances"][0]["pid"], signal.SIGKILL)
    wait_for(lambda: state.exists() and names_in(state) == ["early", "late"], "the state file")


def test_what_a_new_set_takes_during_its_reload_is_shared_and_saved(make, tmp_path):
    appliance, (first, second) = start_with_a_set(make, tmp_path, ATTACK)
    rules = ATTACK + rule_with_a_set(state := tmp_path / "bad")
    wait_for((front := tmp_path / "command.socket").exists, "the yaml's socket")

    def reload():
        assert suricatasc(front, "ruleset-reload-nonblocking")["return"] == "OK"

    with held_at_its_rules(appliance, rules, reload):
        add = f"dataset-add bad string {encoded('early')}"
        wait_for(lambda: suricatasc(first, add)["return"] == "OK", "the new set")
    lookup = f"dataset-lookup bad string {encoded('early')}"
    wait_for(lambda: suricatasc(second, lookup)["return"] == "OK", "the other instance")
    wait_for(lambda: state.exists() and names_in(state) == ["early"], "the state file")


def test_a_dump_is_refused_while_a_process_may_be_loading_the_set(make, tmp_path):
    rules = rule_with_a_set(tmp_path / "bad")
    appliance, _ = start_with_a_set(make, tmp_path, rules)
    front = tmp_path / "command.socket"
    wait_for(front.exists, "the yaml's socket")
    pid = appliance.status()["instances"][1]["pid"]
    with held_at_its_rules(appliance, rules, lambda: os.kill(pid, signal.SIGKILL)):
        answer = suricatasc(front, "dataset-dump")
    assert answer["return"] == "NOK" and "is starting" in answer["message"]
    appliance.wait_for_workers()
    assert suricatasc(front, "dataset-dump")["return"] == "OK"


def start_with_saved_and_unsaved_values(make, tmp_path, state):
    """The file has "kept", "unwanted" and "removed". Only the journal has "late", and the removal."""
    state.write_text("".join(encoded(name) + "\n" for name in ("kept", "removed")))
    yaml = yaml_with(tmp_path, "datasets: {rules: {allow-absolute-filenames: true}}")
    appliance = Rig(make, rule_with_a_set(state), suricata={"config": yaml}).appliance
    folder = Path("/run/dpdk-ids-lb", appliance.name)

    def change(command, name):
        answer = suricatasc(folder / "suricata-0.sock", f"dataset-{command} bad string {encoded(name)}")
        assert answer["return"] == "OK"

    def journals():
        return "".join(path.read_text() for path in (folder / "datasets").iterdir())

    change("add", "unwanted")
    wait_for(lambda: "unwanted" in names_in(state), "the first save")
    change("remove", "removed")
    change("add", "late")
    wait_for(lambda: encoded("late") in journals(), "the journal")
    return appliance, appliance.status()["instances"][0]["pid"]


def stop_after_a_crash(appliance, pid):
    """The appliance learns of both at once, so no other Suricata gets to start."""
    appliance.process.send_signal(signal.SIGSTOP)
    os.kill(pid, signal.SIGKILL)
    appliance.process.terminate()
    appliance.process.send_signal(signal.SIGCONT)
    assert appliance.process.wait(60) == 0


def start_and_stop(appliance):
    appliance.configure(port=[{"device": "net_null0"}], mode="ids")
    appliance.start().stop()


def test_a_stop_after_a_crash_saves_what_only_the_journal_has(make, tmp_path):
    appliance, pid = start_with_saved_and_unsaved_values(make, tmp_path, state := tmp_path / "bad")
    state.chmod(0o640)
    stop_after_a_crash(appliance, pid)
    assert names_in(state) == ["kept", "late", "unwanted"]
    assert (state.stat().st_mode & 0o777, leftovers(appliance.name)) == (0o640, [])


@pytest.mark.slow
def test_what_a_full_disk_keeps_from_being_saved_is_reported_and_waits_for_the_next_start(
    make, tmp_path, cleanup
):
    state = small_disk(tmp_path, cleanup) / "bad"
    appliance, _ = start_with_saved_and_unsaved_values(make, tmp_path, state)
    filler = fill(state.parent)
    status = appliance.wait_until(lambda status: status["conditions"]["logs_failing"], "the next save")
    assert f"cannot write {state}: No space left" in status["health"]["problems"][0]
    appliance.stop()
    filler.unlink()
    start_and_stop(appliance)
    assert names_in(state) == ["kept", "late", "unwanted"]


@pytest.mark.parametrize(
    ("kills_suricata", "edited", "expected"),
    [(False, ["kept"], ["kept"]), (True, ["kept", "removed"], ["kept", "late"]), (True, [], [])],
    ids=["the appliance alone", "all", "all, and the file is emptied"],
)
def test_what_an_operator_deletes_after_a_kill_stays_deleted(
    make, tmp_path, kills_suricata, edited, expected
):
    appliance, pid = start_with_saved_and_unsaved_values(make, tmp_path, state := tmp_path / "bad")
    appliance.process.send_signal(signal.SIGSTOP)
    if kills_suricata:
        os.kill(pid, signal.SIGKILL)
    appliance.process.kill()
    appliance.process.wait()
    wait_for(lambda: not is_running(pid), "Suricata to end")
    state.write_text("".join(encoded(name) + "\n" for name in edited))
    start_and_stop(appliance)
    assert names_in(state) == expected


def held_in_a_reload(appliance, state):
    command = ["idslbctl", "--name", appliance.name, "reload-rules"]
    return held_at_its_rules(appliance, rule_with_a_set(state), lambda: appliance.start_helper(command))


def test_a_stop_as_the_workers_take_new_rules_is_prompt_and_saves_all(make, tmp_path):
    appliance, _ = start_with_saved_and_unsaved_values(make, tmp_path, state := tmp_path / "bad")
    with held_in_a_reload(appliance, state):
        pass
    time.sleep(0.1)  # by now Suricata waits for its workers, for a quarter of a second
    appliance.process.terminate()
    assert appliance.process.wait(30) == 0
    assert names_in(state) == ["kept", "late", "unwanted"]
    assert "which Suricata had not" not in appliance.stderr()


def test_what_a_set_takes_during_a_reload_outlasts_a_crash(make, tmp_path):
    appliance, pid = start_with_saved_and_unsaved_values(make, tmp_path, state := tmp_path / "bad")
    folder = Path("/run/dpdk-ids-lb", appliance.name)
    socket = folder / "suricata-0.sock"
    with held_in_a_reload(appliance, state):
        assert suricatasc(socket, f"dataset-add bad string {encoded('meanwhile')}")["return"] == "OK"
        wait_for(
            lambda: any(encoded("meanwhile") in path.read_text() for path in (folder / "datasets").iterdir()),
            "the journal",
        )
        stop_after_a_crash(appliance, pid)
    assert "meanwhile" in names_in(state)


def test_state_that_instances_cannot_share_is_warned_of(make):
    rule = "alert ip any any -> any any (threshold:type limit,track by_src,count 1,seconds 9; sid:1;)\n"
    advice = "set suricata.instances = 1 and suricata.threads = 2"
    appliance = Rig(make, rule, suricata={"instances": 2}).appliance
    wait_for(lambda: advice in appliance.stderr(), "the warning")
    assert advice in appliance.ctl("reload").stdout
    assert advice in run("idslbctl", "--config", appliance.path, "doctor").stdout
    appliance.configure(suricata={"instances": 1})
    assert appliance.ask("reload")["warnings"] == []


def test_a_value_that_is_too_long_for_suricatas_own_commands_is_shared(make):
    rule = "alert http any any -> any any (http.request_body; dataset:set,bodies,type string; sid:1;)\n"
    limits = ("request-body-limit", "request-body-minimal-inspect-size")
    suricata = suricata_settings(
        *(f"app-layer.protocols.http.libhtp.default-config.{key}=1mb" for key in limits)
    )
    rig = Rig(make, rule, mode="ids", suricata=suricata | {"instances": 2})
    sockets = [f"/run/dpdk-ids-lb/{rig.appliance.name}/suricata-{number}.sock" for number in range(2)]

    def upload(client):
        flow = Conversation(address(client))
        frames = [*flow.handshake(), flow.send(b"POST / HTTP/1.1\r\nContent-Length: 50000\r\n\r\n")]
        frames += [flow.send(b"x" * 1250) for _ in range(40)]
        rig.send(*frames, flow.reply(), flow.send(), *flow.close())

    upload(0)
    assert len(rig.appliance.events("alert")) == 1
    # Changes reach the other instance in order, so these show that the long one has had its turn.
    for name, (one, other) in (("a", sockets), ("b", reversed(sockets))):
        assert suricatasc(one, f"dataset-add bodies string {encoded(name)}")["return"] == "OK"
        lookup = f"dataset-lookup bodies string {encoded(name)}"
        wait_for(lambda other=other, lookup=lookup: suricatasc(other, lookup)["return"] == "OK", "the change")
    for client in range(1, 12):
        upload(client)
    assert len(rig.appliance.events("alert")) == 1
