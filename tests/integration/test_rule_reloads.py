"""A reload of Suricata's rules reaches every process, and health tells of the rules that it broke."""

import pytest

from harness.appliance import wait_for
from harness.frames import Conversation
from support import ATTACK, Rig, held_at_its_rules, yaml_with


def rule(sid, keyword="content"):
    return f'drop http any any -> any any (http.uri; {keyword}:"/new{sid}"; sid:{sid};)\n'


def broken(sid):
    return rule(sid, "contnet")


def problems_after(appliance, command, rules):
    (appliance.folder / "test.rules").write_text(rules)
    appliance.ask(command)
    status = appliance.status()
    assert status["conditions"]["rules_failed"] == (status["health"]["state"] == "degraded")
    return " ".join(status["health"]["problems"])


@pytest.mark.sanitized
@pytest.mark.parametrize("command", ["reload-rules", pytest.param("restart-workers", marks=pytest.mark.slow)])
def test_only_rules_that_newly_fail_are_a_problem_until_they_are_mended(make, command):
    appliance = Rig(make, ATTACK + broken(2) + rule(3)).appliance
    assert appliance.status()["health"]["state"] == "ok"
    assert problems_after(appliance, command, ATTACK + rule(3) + broken(2)) == ""
    for _ in range(2):
        problem = problems_after(appliance, command, ATTACK + rule(2) + broken(3))
        assert "sid 3 at test.rules:3" in problem and "idslbctl reload-rules" in problem
    assert "sid 2 at" in problems_after(appliance, command, ATTACK + broken(2) + rule(3))
    assert problems_after(appliance, command, ATTACK + rule(2) + rule(3)) == ""


def test_a_rule_file_that_has_gone_and_a_reload_that_fails_are_problems(make, tmp_path):
    (extra := tmp_path / "extra.rules").write_text(rule(2))
    yaml = yaml_with(tmp_path, f"rule-files: [{extra}, test.rules]")
    appliance = Rig(make, ATTACK, suricata={"config": yaml, "args": []}).appliance
    extra.unlink()
    assert "1 of its rule files" in problems_after(appliance, "reload-rules", ATTACK)
    extra.write_text(rule(2))
    good = yaml.read_text()
    yaml.write_text("not: [yaml")
    assert appliance.ctl("reload-rules").returncode == 1
    assert "keeps its old rules" in appliance.ctl("health").stdout
    yaml.write_text(good)
    assert problems_after(appliance, "reload-rules", ATTACK) == ""


def start_command(appliance, *words):
    return appliance.start_helper(["idslbctl", "--name", appliance.name, *words])


def has_process_that_is(state):
    return lambda status: state in [each["state"] for each in status["instances"]]


def test_a_reload_reaches_a_draining_process(make):
    rig = Rig(make, ATTACK)
    rig.connect(flow := Conversation())
    start_command(rig.appliance, "restart-workers")
    rig.appliance.wait_until(has_process_that_is("draining"), "the drain")
    assert problems_after(rig.appliance, "reload-rules", ATTACK + rule(2)) == ""
    assert rig.send(flow.request("/new2"))["outcomes"]["inspected_drop"] == 1
    assert [alert["alert"]["signature_id"] for alert in rig.appliance.events("alert")] == [2]


def test_a_reload_reaches_a_successor_that_has_read_the_old_rules(make):
    appliance = Rig(make, ATTACK).appliance
    with held_at_its_rules(appliance, ATTACK, lambda: start_command(appliance, "restart-workers")):
        (appliance.folder / "test.rules").write_text(ATTACK + rule(2))
        start_command(appliance, "reload-rules")
        wait_for(lambda: "instance 0 reloaded" in appliance.stderr(), "the old process to reload")
    assert [helper.wait(60) for helper in appliance.helpers] == [0, 0]
    assert [each["rules_loaded"] for each in appliance.status()["instances"]] == [2]
