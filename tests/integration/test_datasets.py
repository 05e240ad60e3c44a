"""Datasets and other state of the rules, across instances, reloads and crashes."""

import contextlib
import json
import os
import signal

import pytest

from harness.appliance import wait_for
from support import ATTACK, Rig, encoded, names_in, run, suricatasc, yaml_with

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


def open_for_a_reader(pipe):
    with contextlib.suppress(OSError):
        return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")
    return None


@contextlib.contextmanager
def held_at_its_rules(appliance, rules, start_loading):
    """The first process to load `rules` reads them, and waits for their end until the block is over."""
    (pipe := appliance.folder / "test.rules").unlink()
    os.mkfifo(pipe)
    start_loading()
    with wait_for(lambda: open_for_a_reader(pipe), "a process to load its rules") as writer:
        pipe.unlink()
        pipe.write_text(rules)
        writer.write(rules)
        writer.flush()
        yield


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


def test_state_that_instances_cannot_share_is_warned_of(make):
    rule = "alert ip any any -> any any (threshold:type limit,track by_src,count 1,seconds 9; sid:1;)\n"
    advice = "set suricata.instances = 1 and suricata.threads = 2"
    appliance = Rig(make, rule, suricata={"instances": 2}).appliance
    wait_for(lambda: advice in appliance.stderr(), "the warning")
    assert advice in appliance.ctl("reload").stdout
    assert advice in run("idslbctl", "--config", appliance.path, "doctor").stdout
    appliance.configure(suricata={"instances": 1})
    assert appliance.ask("reload")["warnings"] == []
