"""Timed orders: what ends them, and what they survive."""

import shutil

import pytest

from harness.appliance import CHECKOUT, unique_name, wait_for
from harness.frames import UDP, Conversation, address
from harness.orders import line_of, write_blocks
from support import ATTACK, Rig, fill, run, small_disk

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


def test_the_stored_sample_opens_whole(make):
    rig = start_with(make, lambda path: shutil.copy(CHECKOUT / "tests/data/orders-1/default.orders", path))
    assert [(order["action"], order["filter"]) for order in rig.appliance.ask("orders")["orders"]] == [
        ("release", "host 198.51.100.9"),
        ("block", "net 198.51.100.0/24 or host 2001:db8::7"),
        ("bypass", "tcp port 873"),
        ("block", "host 192.0.2.1"),
    ]
    assert outcomes(rig, "192.0.2.1", "2001:db8::7", "198.51.100.8") == ["blocked"] * 3
    assert outcomes(rig, "192.0.2.2", "192.0.2.3", "198.51.100.9") == ["inspected_pass"] * 3


def test_a_hundred_thousand_orders_are_in_force_and_each_can_be_ended(make):
    rig = start_with(make, lambda path: write_blocks(path, (f"host {address(n)}" for n in range(100_000))))
    rig.appliance.ask("unblock", "host", address(70_000))
    rig.appliance.ask("block", "host", address(100_001), "--for", "2s")
    assert outcomes(rig, *map(address, (100_001, 0, 99_999))) == ["blocked"] * 3
    assert outcomes(rig, *map(address, (70_000, 100_000))) == ["inspected_pass"] * 2
    rig.appliance.wait_until(lambda status: status["orders_in_force"] == 99_999, "the order to run out")
    assert outcomes(rig, address(100_001)) == ["inspected_pass"]
    assert len(filters(rig.appliance)) == 99_999
    assert len(rig.appliance.ctl("status").stdout.splitlines()) < 40


@pytest.mark.parametrize(
    ("spoil", "words", "left"),
    [
        (lambda text: text.replace("port 2", "port 9"), "line 3 is damaged", ["port 3", "port 1"]),
        (lambda text: "\0" * len(text), "first line is damaged", []),
        (lambda text: line_of({"format": 2}) + text.partition("\n")[2], "a later format", []),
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
