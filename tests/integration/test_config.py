"""The last good config and lists, feeds, --check --json and control.read_group."""

import grp
import json
import re
import shutil

from harness.appliance import CHECKOUT, wait_for
from harness.frames import UDP, Conversation, write_pcap
from harness.network import SERVER
from support import Rig, as_nobody, run

FEEDS = CHECKOUT / "tests/data/feeds"
LISTENER = {"mode": "ids", "port": [{"device": "net_null0,no-rx=1"}], "suricata": {"launch": False}}


def crash_and_start(appliance):
    appliance.process.kill()
    appliance.process.wait()
    return appliance.start().status()


def problems_of(status):
    return " ".join(status["health"]["problems"])


def check(appliance):
    result = appliance.run("--check", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, result.stderr) == (0 if report["valid"] else 2, "")
    return report


def test_a_broken_feed_is_refused_and_the_next_start_blocks_by_its_last_good_copy(make, network, tmp_path):
    feed = tmp_path / "feed.csv"
    network.serve()
    feed.write_text("seen,dst_ip,dst_port\n2026-01-17 07:30:05,192.0.2.7,443\n")
    rule = {"action": "block", "addresses_file": feed}
    appliance = make(
        "",
        network.sensor,
        port=network.ports,
        failure={"worker_down": "pass"},
        suricata={"launch": False},
        rule=[rule],
    ).start()
    assert network.start_curl("/", "-o", "/dev/null").wait() == 0
    feed.write_text(feed.read_text() + f"2026-01-18 07:30:05,{SERVER[4]},443\n")
    appliance.ask("reload")

    feed.write_text(feed.read_text() + "2026-01-19 07:30:05,192.0.2.300,443\n")
    assert appliance.ctl("reload").returncode == 2
    status = appliance.status()
    assert status["conditions"]["config_refused"] and "feed.csv:4:" in problems_of(status)
    assert appliance.run("--check").returncode == 2

    appliance.configure(rule=[rule | {"name": "renamed"}])
    status = crash_and_start(appliance)
    assert status["health"]["state"] == "degraded" and "feed.csv:4:" in problems_of(status)
    assert network.start_curl("/", "-o", "/dev/null", timeout=0.5).wait() != 0
    assert [(row["name"], row["hits"]) for row in appliance.status()["rules"]] == [("renamed", 1)]

    shutil.copy(FEEDS / "spamhaus-drop.json", feed)
    appliance.ask("reload")
    assert not appliance.status()["conditions"]["config_refused"]
    assert network.start_curl("/", "-o", "/dev/null").wait() == 0

    appliance.stop()
    feed.write_text("192.0.2.7\nbroken!\n")
    replayed = appliance.run("--read", write_pcap(tmp_path / "in.pcap", [bytes(60)]))
    assert replayed.returncode == 2 and "feed.csv:2:" in replayed.stderr
    shutil.rmtree(appliance.folder / "state")
    assert appliance.run().returncode == 2


def test_a_broken_config_falls_back_to_the_one_that_was_last_in_force(make):
    appliance = make(**LISTENER).start()
    appliance.configure(rule=[{"name": "reloaded", "action": "bypass", "filter": "port 873"}])
    appliance.ask("reload")
    good = appliance.path.read_text()
    last_line = good.count("\n")
    for broken, line in [
        (good + "nonsense\n", last_line + 1),
        (good.replace("port 873", "prot 873"), last_line),
    ]:
        appliance.path.write_text(broken)
        # As systemd's unit asks for it.
        assert run("idslbctl", "--config", appliance.path, "reload").returncode == 2
        assert appliance.status()["conditions"]["config_refused"]
        status = crash_and_start(appliance)
        assert status["conditions"]["config_refused"] and f"sensor.toml:{line}:" in problems_of(status)
        assert [row["name"] for row in status["rules"]] == ["reloaded"]
        assert [appliance.run(option).returncode for option in ("--check", "--engage-bypass")] == [2, 0]

    appliance.configure(control={"group": "no-such-group"})
    assert "a restart would refuse this config" in appliance.ask("reload")["warnings"][0]
    assert "no-such-group" in problems_of(crash_and_start(appliance))

    appliance.path.write_text(good)
    assert appliance.ask("reload")["needs_restart"] == []
    assert not appliance.status()["conditions"]["config_refused"]


def test_a_hosts_file_given_for_addresses_stops_a_reload_and_no_start(make):
    appliance = make(**LISTENER, rule=[{"action": "bypass", "addresses_file": "hosts"}])
    (appliance.folder / "hosts").write_text("127.0.0.1 localhost\n0.0.0.0 ads.example\n")
    assert "hosts:1: the list yields no addresses" in check(appliance)["errors"][0]
    status = appliance.start().status()
    assert status["conditions"]["config_refused"] and "hosts:1:" in problems_of(status)
    assert appliance.ctl("reload").returncode == 2


def test_a_copy_that_cannot_be_stored_is_warned_of_and_stops_nothing(make):
    rule = {"action": "bypass", "addresses_file": FEEDS / "ipsum.txt"}
    appliance = make(**LISTENER, state_dir="test.rules/state", rule=[rule]).start()
    assert "a last good copy was not stored" in appliance.stderr()
    assert "a last good copy was not stored" in appliance.ask("reload")["warnings"][-1]


def test_check_says_whether_a_reload_would_do_and_the_reload_agrees(make):
    appliance = make(**LISTENER)
    assert check(appliance) == {
        "valid": True,
        "errors": [],
        "warnings": [],
        "reload_would_do": None,
        "needs_restart": [],
    }
    name, first = appliance.name, appliance.config
    appliance.start()
    for change, waiting in [
        ({"flows": {"tcp_timeout": "7m"}}, []),
        ({"flows": {"capacity": 5000}}, ["flows.capacity"]),
        ({"suricata": {"instances": 20}}, ["suricata.instances"]),
        ({"name": name + "x"}, ["name"]),
        ({}, []),
    ]:
        appliance.configure(**change)
        report = check(appliance)
        assert (report["reload_would_do"], report["needs_restart"]) == (not waiting, waiting)
        appliance.config = first
        assert appliance.ask("reload")["needs_restart"] == waiting
        status = appliance.status()
        assert status["conditions"]["restart_needed"] == bool(waiting)
        assert all(setting in problems_of(status) for setting in waiting)

    appliance.configure(
        rule=[
            {"action": "bypass", "addresses_file": file} for file in ("absent", FEEDS / "aws-ip-ranges.json")
        ]
    )
    report = check(appliance)
    assert (report["valid"], report["reload_would_do"], len(report["errors"])) == (False, False, 2)


def test_a_block_list_that_covers_the_own_networks_is_warned_of_at_each_load(make):
    appliance = make(**LISTENER, rule=[{"action": "block", "addresses_file": "list"}])
    appliance.configure(suricata={"args": ["--set", "vars.address-groups.HOME_NET=[203.0.113.0/24]"]})
    (appliance.folder / "list").write_text("192.168.0.0/16\n198.51.100.1\n203.0.113.9\n")

    def is_warned(text):
        return "private addresses, with 192.168.0.0/16." in text and re.search(
            "HOME_NET .* with 203.0.113.9/32", text
        )

    assert is_warned(appliance.run("--check").stderr)
    assert is_warned("\n".join(check(appliance)["warnings"]))
    appliance.start()
    wait_for(lambda: is_warned(appliance.stderr()), "the warnings")
    assert is_warned("\n".join(appliance.ask("reload")["warnings"]))


def test_outside_ips_a_block_rule_is_counted_and_suricata_still_alerts(make):
    signature = 'alert udp any any -> any any (msg:"seen"; content:"attack"; sid:1;)\n'
    rule = {"action": "block", "filter": "udp port 5000"}
    rig = Rig(make, signature, mode="inline-ids", rule=[rule])
    frames = [Conversation(server_port=5000, protocol=UDP).send(b"attack")] * 3
    status = rig.send(*frames)
    assert rig.inside.frames == frames
    assert (status["events"]["unenforced"], status["enforce"]["would_drop"]) == (3, 3)
    assert [(row["action"], row["unenforced"], row["packets"]) for row in status["rules"]] == [
        ("block", True, 3)
    ]
    assert "3 packets matched a block rule" in rig.appliance.ctl("status").stdout
    rig.appliance.stop()
    assert len(rig.appliance.events("alert")) == 3


def test_the_read_group_may_look_and_no_more(make, public_folder):
    control = {"group": grp.getgrgid(4).gr_name, "read_group": grp.getgrgid(5).gr_name}
    record = {"dir": public_folder / "capture", "max_size": "9MiB"}
    appliance = make(**LISTENER, control=control, record=record).start()

    def ctl(command, group=5):
        return as_nobody(public_folder, "idslbctl", "--name", appliance.name, *command.split(), group=group)

    for command in ("status", "health", "flows port 80", "drops", "orders", "top"):
        assert ctl(command).returncode == 0, command
    for command in (
        *("bypass ip --for 1h", "block ip", "release ip", "enforce off", "reload", "reload-rules"),
        *("restart-workers", "reopen-logs", "suricatasc version", "trace ip", "capture -w -", "query -w -"),
    ):
        result = ctl(command)
        assert result.returncode == 1 and "may only look" in result.stderr, (command, result.stderr)
    assert run("ls", record["dir"], user="nobody", group=5, extra_groups=[]).returncode != 0
    assert appliance.status()["orders_in_force"] == 0
    assert ctl("bypass ip --for 1h", group=4).returncode == 0
    assert "permission denied" in ctl("status", group="nogroup").stderr
