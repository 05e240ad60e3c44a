"""Orders: what ends them, and what they survive."""

import json
import shutil
import socket

import pytest

from harness.appliance import CHECKOUT, unique_name, wait_for
from harness.frames import UDP, Conversation, address
from harness.orders import line_of, write_blocks
from support import ATTACK, Rig, fill, run, small_disk, suricata_settings

DAY = ("--for", "24h")
IDLE = {
    "port": [
        {"name": "a", "device": "net_null0,no-rx=1", "peer": "b"},
        {"name": "b", "device": "net_null1,no-rx=1"},
    ],
    "suricata": {"launch": False},
}


def file_of(appliance):
    return appliance.folder / appliance.config["state_dir"] / f"{appliance.name}.orders"


def filters(appliance):
    return [order["filter"] for order in appliance.ask("orders")["orders"]]


def start_with(make, prepare, **config):
    """An appliance whose order file was there before it."""
    name = make().name

    def make_with_file(*arguments, **options):
        appliance = make(*arguments, name=name, **options)
        file_of(appliance).parent.mkdir()
        prepare(file_of(appliance))
        return appliance

    return Rig(make_with_file, worker=[], **config)


def outcomes(rig, *hosts):
    def outcome(host):
        before = rig.settle()["outcomes"]
        server = "fd00::9" if ":" in host else "10.0.0.2"
        after = rig.send(Conversation(host, server, protocol=UDP).send())["outcomes"]
        return next(name for name in after if after[name] != before[name])

    return [outcome(host) for host in hosts]


def restart(appliance):
    appliance.process.kill()
    appliance.process.wait()
    appliance.start()


@pytest.mark.sanitized
@pytest.mark.threaded
def test_unblock_ends_a_block_and_nothing_else(make):
    rig = Rig(make, ATTACK)
    ask, ctl = rig.appliance.ask, rig.appliance.ctl
    rig.connect(attack := Conversation())
    rig.send(attack.request("/attack"))
    for host in ("10.0.0.1", "10.0.0.7"):
        ask("block", "host", host, *DAY)
    ask("block", "host 10.0.0.7")
    ask("bypass", "port 873", *DAY)
    assert filters(rig.appliance) == ["port 873", "host 10.0.0.7", "host 10.0.0.1"]
    assert outcomes(rig, "10.0.0.1") == ["blocked"]

    assert [ctl("unblock", text).returncode for text in ("port 873", "host 10.0.0.8")] == [2, 2]
    assert 'Ended the order to block "host 10.0.0.1"' in ctl("unblock", "src HOST 10.0.0.1").stdout
    assert outcomes(rig, "10.0.0.1") == ["inspected_pass"]
    assert rig.send(attack.send(b"more"))["causes"]["blocked"] == {"suricata": 1, "operator": 1}

    words = ctl("release", "host 10.0.0.7").stdout
    assert ("Ended the order to block" in words, "not affected" in words) == (True, False)
    assert filters(rig.appliance) == ["port 873"]


def test_the_sample_of_format_1_opens_whole(make):
    rig = start_with(make, lambda path: shutil.copy(CHECKOUT / "tests/data/orders-1/default.orders", path))
    assert [(order["action"], order["filter"]) for order in rig.appliance.ask("orders")["orders"]] == [
        ("release", "host 198.51.100.9"),
        ("block", "net 198.51.100.0/24 or host 2001:db8::7"),
        ("bypass", "tcp port 873"),
        ("block", "host 192.0.2.1"),
    ]
    assert outcomes(rig, "192.0.2.1", "2001:db8::7", "198.51.100.8") == ["blocked"] * 3
    assert outcomes(rig, "192.0.2.2", "192.0.2.3", "198.51.100.9") == ["inspected_pass"] * 3


def test_the_sample_of_format_2_opens_whole(make):
    rig = start_with(make, lambda path: shutil.copy(CHECKOUT / "tests/data/orders-2/default.orders", path))
    keys = ("action", "filter", "signature_id", "addresses")
    assert [tuple(map(order.get, keys)) for order in rig.appliance.ask("orders")["orders"]] == [
        ("enforce_off", None, None, None),
        ("block", None, None, 4),
        ("allow", "host 10.0.0.2 and tcp port 80", 2019401, None),
        ("block", "host 192.0.2.1", None, None),
    ]
    assert outcomes(rig, "192.0.2.8") == ["bypassed"]
    rig.appliance.ask("enforce", "on")
    assert outcomes(rig, "192.0.2.1", "192.0.2.8", "198.51.100.3", "2001:db8::7") == ["blocked"] * 4
    assert outcomes(rig, "192.0.2.9", "198.51.100.2", "203.0.113.1") == ["inspected_pass"] * 3


def test_the_sample_of_a_drain_opens_whole(make):
    rig = start_with(make, lambda path: shutil.copy(CHECKOUT / "tests/data/orders-2/drained.orders", path))
    assert [(each["action"], each["until"]) for each in rig.appliance.ask("orders")["orders"]] == [
        ("drain", None)
    ]
    assert rig.appliance.status()["conditions"]["drained"]


def test_a_file_of_format_1_takes_the_new_kinds_and_keeps_the_old(make):
    appliance = make(**IDLE)
    write_blocks(file_of(appliance), ["port 1"])
    appliance.start().ask("allow", "port 2", "--sid", "7", *DAY)
    restart(appliance)
    assert filters(appliance) == ["port 2", "port 1"]
    assert file_of(appliance).read_text().partition("\n")[0].endswith('{"format":2}')


def test_enforce_off_outlasts_a_crash_and_with_a_time_a_stop_too(make):
    def state():
        orders = appliance.ask("orders")["orders"]
        return appliance.status()["enforce"]["on"], [(each["action"], bool(each["until"])) for each in orders]

    appliance = make(**IDLE).start()
    appliance.ask("enforce", "off", *DAY)
    restart(appliance)
    appliance.stop()
    appliance.start()
    assert state() == (False, [("enforce_off", True)])
    assert 86000 < appliance.status()["enforce"]["seconds_left"] < 86400

    appliance.ask("enforce", "off")
    restart(appliance)
    assert state() == (False, [("enforce_off", False)])
    assert "a clean stop or a reboot" in appliance.ctl("orders").stdout
    appliance.ask("enforce", "on", *DAY)
    restart(appliance)
    assert state() == (True, [("enforce_off", False)])
    appliance.ask("enforce", "off")
    assert not appliance.stop()["enforce"]["on"]
    appliance.start()
    assert state() == (True, [])


@pytest.mark.sanitized
def test_a_file_is_blocked_as_one_order_and_addresses_come_out_again(make, tmp_path):
    rig = Rig(make, worker=[])
    appliance = rig.appliance
    hosts = [address(n) for n in range(1000, 6000)]
    lines = ["# a feed", *hosts, "198.51.100.0/24 ; a network", "2001:db8::7", hosts[0]]
    (feed := tmp_path / "feed.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert outcomes(rig, hosts[0]) == ["inspected_pass"]
    for running_flows in (1, 0):
        answer = appliance.ask("block", "--file", feed, *DAY)
        assert (answer["addresses"], answer["flows"]) == (5002, running_flows)
    assert len(appliance.ctl("orders").stdout.splitlines()) == 5
    assert outcomes(rig, hosts[0], hosts[1], hosts[-1], "198.51.100.7", "2001:db8::7") == ["blocked"] * 5

    assert [appliance.ask("unblock", "host", host)["addresses"] for host in (hosts[0], "198.51.100.7")] == [
        1,
        1,
    ]
    assert appliance.ctl("unblock", "host", hosts[0]).returncode == 2
    appliance.ask("block", "host 192.0.2.1", *DAY)
    from_a_pipe = run(
        "idslbctl", "-n", appliance.name, "unblock", "--file", "-", input=f"{hosts[1]}\n192.0.2.1"
    )
    assert "2 blocked addresses" in from_a_pipe.stdout
    assert outcomes(rig, hosts[0], hosts[1], "198.51.100.7", "192.0.2.1") == ["inspected_pass"] * 4
    assert outcomes(rig, hosts[2], "198.51.100.6", "198.51.100.8") == ["blocked"] * 3

    appliance.stop()
    appliance.configure(**IDLE)
    assert [order["addresses"] for order in appliance.start().ask("orders")["orders"]] == [5007]
    appliance.ask("unblock", "--file", feed)
    restart(appliance)
    assert filters(appliance) == []


def test_a_published_feed_is_blocked_with_a_warning_of_our_own_networks(make, tmp_path):
    home = suricata_settings("vars.address-groups.HOME_NET=[198.51.100.0/24]")
    appliance = Rig(make, ATTACK, suricata=home).appliance
    (feed := tmp_path / "feed.csv").write_text("src,dst\n192.0.2.1:443,198.51.100.7\n192.0.2.2:80,10.1.1.1\n")
    assert "--list-fields" in appliance.ctl("block", "--file", feed, *DAY).stderr

    def warnings(field):
        return appliance.ask("block", "--file", feed, "--list-fields", field, *DAY)["list_warnings"]

    assert ["every port is blocked" in each for each in warnings("src")] == [True]
    private, own = wait_for(lambda: len(found := warnings("dst")) == 2 and found, "the yaml to be read")
    assert "private addresses, with 10.1.1.1" in private
    assert "HOME_NET, with 198.51.100.7" in own
    assert appliance.ask("unblock", "--file", feed, "--list-fields", "src, dst")["addresses"] == 4


def test_a_bad_file_blocks_nothing(make, tmp_path):
    appliance = make(**IDLE).start()
    (good := tmp_path / "good").write_text("192.0.2.1\n")
    (bad := tmp_path / "bad").write_text("192.0.2.1\n192.0.2.300\n")
    (empty := tmp_path / "empty").write_text("# nothing today\n")
    for arguments, words in [
        ([bad, *DAY], f"{bad}:2"),
        ([empty, *DAY], "holds no"),
        ([tmp_path / "absent", *DAY], "No such file"),
        ([good], "needs a time"),
        ([good, "tcp", *DAY], "not both"),
    ]:
        result = appliance.ctl("block", "--file", *arguments)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr

    # The appliance opens no file for a client.
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(f"/run/dpdk-ids-lb/{appliance.name}/control.sock")
        control.sendall(json.dumps({"command": "block", "file": str(good), "for": "1h"}).encode() + b"\n")
        assert "memfd" in json.loads(control.recv(4096))["error"]
    assert filters(appliance) == []


def test_a_hundred_thousand_orders_are_in_force_and_each_can_be_ended(make):
    rig = start_with(make, lambda path: write_blocks(path, (f"host {address(n)}" for n in range(100_000))))
    rig.appliance.ask("unblock", "host", address(70_000))
    rig.appliance.ask("block", "host", address(100_001), "--for", "2s")
    assert outcomes(rig, *map(address, (100_001, 0, 99_999))) == ["blocked"] * 3
    assert outcomes(rig, *map(address, (70_000, 100_000))) == ["inspected_pass"] * 2
    rig.appliance.wait_until(lambda status: status["orders_in_force"] == 99_999, "the order to run out")
    wait_for(lambda: outcomes(rig, address(100_001)) == ["inspected_pass"], "its flow to be freed")
    assert len(filters(rig.appliance)) == 99_999
    assert len(rig.appliance.ctl("status").stdout.splitlines()) < 40


@pytest.mark.parametrize(
    ("spoil", "words", "left"),
    [
        (lambda text: text.replace("port 2", "port 9"), "line 3 is damaged", ["port 3", "port 1"]),
        (lambda text: "\0" * len(text), "first line is damaged", []),
        (lambda text: line_of({"format": 3}) + text.partition("\n")[2], "a later format", []),
    ],
)
def test_a_damaged_file_is_reported_and_set_aside(make, spoil, words, left):
    def prepare(path):
        write_blocks(path, ["port 1", "port 2", "port 3"])
        path.write_text(spoil(path.read_text()))
        spoilt.append(path.read_text())

    spoilt = []
    appliance = start_with(make, prepare).appliance
    assert (words in appliance.stderr(), filters(appliance)) == (True, left)
    wait_for(lambda: file_of(appliance).read_text() != spoilt[0], "a new file")
    assert [path.read_text() for path in file_of(appliance).parent.glob("*.damaged-*")] == spoilt


def test_orders_survive_a_kill_a_full_disk_and_a_move(inline, network, tmp_path, cleanup):
    disk = small_disk(tmp_path, cleanup)
    appliance = inline(ATTACK, state_dir=disk, failure={"worker_down": "pass"})
    filler = fill(disk)
    assert "No space left" in appliance.ask("block", "port 1", *DAY)["warning"]
    assert appliance.status()["conditions"]["orders_unsaved"]
    filler.unlink()
    appliance.wait_until(lambda status: not status["conditions"]["orders_unsaved"], "the next try")

    fill(disk)
    long_filter = " or ".join(f"host {address(n)}" for n in range(500))
    for command in (["block", long_filter, *DAY], ["block", "port 80", *DAY], ["unblock", "port 1"]):
        assert "warning" not in appliance.ask(*command)
    appliance.process.kill()
    curl = network.start_curl("/index", timeout=3)
    restart(appliance)
    assert filters(appliance) == ["port 80", long_filter]
    assert curl.wait() != 0, "a blocked request crossed while the appliance started"

    appliance.configure(state_dir="elsewhere", mode="inline-ids")
    appliance.ask("reload")
    wait_for(lambda: not list(disk.glob("*.orders")), "the move")
    restart(appliance)
    assert filters(appliance) == ["port 80", long_filter]
    assert network.curl("/index") == b"hello\n"
    assert appliance.status()["outcomes"]["bypassed"] == 0


def test_another_spelling_of_state_dir_loses_no_order(make):
    appliance = make(**IDLE).start()
    appliance.ask("block", "port 1", *DAY)
    (appliance.folder / "link").symlink_to("state")
    appliance.configure(state_dir="link")
    appliance.ask("reload")
    appliance.stop()
    assert filters(appliance.start()) == ["port 1"]


def test_a_full_disk_takes_an_order_when_the_file_is_due_for_weeding(make, tmp_path, cleanup):
    disk, name = small_disk(tmp_path, cleanup), unique_name("t")
    write_blocks(disk / f"{name}.orders", ["port 1"] * 1100)
    appliance = make(**IDLE, name=name, state_dir=disk).start()
    run("fallocate", "--keep-size", "--length", "1M", disk / f"{name}.orders", check=True)  # its reserve
    fill(disk)
    assert "warning" not in appliance.ask("block", "port 2", *DAY)
    appliance.stop()
    assert sorted(filters(appliance.start())) == ["port 1", "port 2"]


def test_the_manuals_cure_for_a_false_positive_exempts_one_signature(make):
    other = ATTACK.replace("/attack", "/other").replace("sid:1", "sid:2")
    rig = Rig(make, ATTACK + other)
    (rig.appliance.folder / "test.rules").write_text(ATTACK.replace("http any", "http !10.0.0.1") + other)
    rig.appliance.ask("reload-rules")
    cases = [("10.0.0.1", "/attack"), ("10.0.0.1", "/other"), ("10.0.0.3", "/attack")]
    for port, (client, path) in enumerate(cases, 1):
        rig.connect(flow := Conversation(client, client_port=port))
        rig.send(flow.request(path))
    assert [(drop["src_port"], drop["signature_id"]) for drop in rig.appliance.ask("drops")["drops"]] == [
        (3, 1),
        (2, 2),
    ]
