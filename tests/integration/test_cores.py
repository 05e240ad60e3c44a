"""Several RX and TX threads, on emulated NICs, with a real secondary that records what it is sent."""

import random
import re
import time
from collections import defaultdict
from pathlib import Path

import pytest

from harness.frames import UDP, Conversation, address, ethernet
from harness.layers import tagged
from harness.nic import DRIVER, Wire, pair, read_worker_log
from support import ATTACK, Rig, nonzero, suricata_settings, udp_flows

APART = {"rx": "0,0", "tx": "1,1"}
TOGETHER = {"rx": "0-1", "tx": "0-1"}
LACP = ethernet(bytes(110), 0x8809, macs=bytes.fromhex("0180c2000002 020000000001"))


def in_order(frames):
    """Frames end in a flow number and a counter. Returns the counters for each flow."""
    counters = defaultdict(list)
    for frame in frames:
        counters[frame[-3:-1]].append(frame[-1])
    return counters


@pytest.mark.parametrize(
    ("cores", "mode"),
    [(APART, "ips"), (TOGETHER, "ips"), (APART, "inline-ids"), ({"rx": "0-1", "tx": "1"}, "ips")],
)
def test_each_flow_keeps_one_worker_and_its_order_whichever_queue_it_arrives_on(make, cores, mode):
    rig = Rig(make, worker=[], mode=mode, cores=cores, suricata={"threads": 4})
    chance = random.Random(1)
    flows = [(flow, chance.randrange(2), chance.randrange(2)) for flow in udp_flows(100)]
    for counter in range(30):
        for number, (flow, queue, reply_queue) in enumerate(flows):
            rig.outside.send([flow.send(bytes([number, 0, counter]))], queue)
            rig.inside.send([flow.reply(bytes([number, 1, counter]))], reply_queue)
        if counter % 5 == 4:
            status = rig.settle()
    assert nonzero(status["outcomes"]) == {"inspected_pass": 6000}
    assert status["flows"]["tracked"] == 100 and status["events"]["handed_over"] > 2000
    threads = rig.threads_by(lambda frame: frame[-3])
    assert all(len(used) == 1 for used in threads.values()) and set().union(*threads.values()) == {0, 1, 2, 3}
    for frames in (rig.inside.frames, rig.outside.frames, [seen.frame for seen in rig.seen()]):
        assert len(frames) in (3000, 6000)
        assert all(counters == list(range(30)) for counters in in_order(frames).values())
    assert set(rig.inside.queues) == ({0} if cores["tx"] == "1" else {0, 1})


@pytest.mark.parametrize("model", ["mlx5", "ice"])
def test_symmetric_rss_delivers_plain_traffic_straight_to_its_owner(make, model):
    rig = Rig(make, model=model, worker=[], cores={"rx": "0,1,1"})
    flows = udp_flows(150) + [
        Conversation(address(n * 77, 6), address(5, 6), protocol=UDP, wrap=tagged(5)) for n in range(150)
    ]
    rig.send(*(flow.send() for flow in flows))
    status = rig.reply(*(flow.reply() for flow in flows))
    assert status["outcomes"]["inspected_pass"] == 600 and status["events"]["handed_over"] == 0
    assert set(rig.inside.queues) == {0, 1, 2}


def test_a_nic_that_must_hash_ports_still_gives_each_flow_one_owner(make):
    rig = Rig(make, model="i40e", worker=[], cores=TOGETHER)
    flows = udp_flows(200)
    rig.send(*(flow.send() for flow in flows))
    assert rig.reply(*(flow.reply() for flow in flows))["flows"]["tracked"] == 200


def test_ports_are_set_up_to_pass_every_frame_unchanged(make):
    rig = Rig(make, worker=[], ports={})
    nic = rig.outside.describe()
    assert (nic["promiscuous"], nic["pause_frames"], nic["mtu"]) == (True, False, 9216)
    assert nic["rx_offloads"] == nic["tx_offloads"] == 0
    chance = random.Random(2)
    frames = [chance.randbytes(chance.randrange(14, 300)) for _ in range(500)]
    frames += [Conversation(protocol=UDP, wrap=tagged(0x88A8_0001, 2)).send(chance.randbytes(9188))]
    rig.send(*frames)
    assert rig.inside.frames == [seen.frame for seen in rig.seen()] == frames


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"mtu": 12000}, "takes 46 to 9710"), ({"rx_descriptors": 100}, "in steps of 32")],
)
def test_a_setting_that_the_device_does_not_advertise_is_refused(make, setting, message):
    wire = Wire(0)
    result = make(mode="ids", dpdk=DRIVER, port=[{"device": wire.device, **setting}]).run()
    assert result.returncode == 2 and message in result.stderr


def test_96_workers_share_the_load(make):
    rig = Rig(make, worker=[], suricata={"threads": 96}, dpdk={"ring_size": 64}, failure={"overload": "drop"})
    for first in range(0, 3000, 500):
        status = rig.send(*(flow.send() for flow in udp_flows(500, first)))
    assert status["outcomes"]["inspected_pass"] == 3000
    assert len(status["workers"]) == 96 and all(worker["packets"] > 5 for worker in status["workers"])


def test_links_share_no_flows_in_suricata_whatever_its_yaml_says(make):
    wires = [Wire(number) for number in range(2)]
    ports = [{"device": wire.device, "link": f"link{number}"} for number, wire in enumerate(wires)]
    suricata = suricata_settings("livedev.use-for-tracking=false") | {"threads": 1}
    appliance = make(ATTACK, mode="ids", port=ports, dpdk=DRIVER, suricata=suricata).start()
    frames = Conversation().http("/attack")[:-3]
    for number, wire in enumerate(wires, 1):
        wire.send(frames)
        appliance.settled(number * len(frames))
    appliance.stop()
    for kind in ("alert", "flow"):
        assert sorted(event["in_iface"] for event in appliance.events(kind)) == ["link0", "link1"]


def test_a_bond_is_one_link_and_each_packet_leaves_by_its_own_pair(make):
    wires = [Wire(number) for number in range(6)]
    ports = pair(*wires[:2], "1") + pair(*wires[2:4], "2") + pair(*wires[4:], "3")
    ports[4]["link"] = "other"
    for port in ports:
        port["mtu"] = 1500
    appliance = make(port=ports, dpdk=DRIVER, suricata={"launch": False, "threads": 8}).start()
    appliance.start_plain_worker("--log", "seen")
    flows = udp_flows(50)
    requests, replies = (
        [flow.send(bytes([n])) for n, flow in enumerate(flows)],
        [flow.reply(bytes([n])) for n, flow in enumerate(flows)],
    )
    wires[0].send(requests)
    wires[3].send([*replies, LACP])
    wires[4].send(requests)
    assert appliance.settled(151)["flows"]["tracked"] == 100
    assert sorted(wires[1].wait_for(50)) == sorted(wires[5].wait_for(50)) == sorted(requests)
    assert sorted(wires[2].wait_for(51)) == sorted([*replies, LACP])
    seen = [each for each in read_worker_log(appliance.folder / "seen") if each.frame != LACP]
    assert len({(each.frame[-1], each.thread) for each in seen}) == 50
    assert sorted(each.link for each in seen) == [0] * 100 + [1] * 50


@pytest.mark.parametrize("cores", [APART, {}])
def test_keepalives_never_wait_for_a_worker_and_are_still_inspected(make, cores):
    rig = Rig(make, worker=False, cores=cores)
    disguised = bytes.fromhex("0180c2000002") + udp_flows(1)[0].send()[6:]
    status = rig.send(LACP, disguised, ethernet(bytes(46), 0x0806))
    assert rig.inside.frames == [LACP] and nonzero(status["outcomes"]) == {"missed": 1, "missed_drop": 2}
    rig.appliance.start_plain_worker("--log", rig.log)
    assert rig.send(LACP)["outcomes"]["inspected_pass"] == 1
    assert [(seen.frame, seen.flags) for seen in rig.seen()] == [(LACP, 1)]


@pytest.mark.parametrize("mode", ["ips", "inline-ids"])
def test_what_a_port_will_not_take_is_tx_dropped(make, mode):
    rig = Rig(make, worker=[], mode=mode, cores=APART, ports={"propagate_link": False})
    rig.inside.set_carrier(False)
    rig.inside.describe()
    status = rig.send(*(flow.send() for flow in udp_flows(100)))
    assert nonzero(status["outcomes"]) == {"tx_dropped": 100} and status["causes"]["tx_dropped"] == {
        "port_refused": 100
    }
    assert status["mempools"][0]["in_use"] == 0


def test_idle_flows_age_out(make):
    rig = Rig(make, worker=[], flows={"opening_timeout": "2s"})
    flows = udp_flows(100)
    rig.send(*(flow.send() for flow in flows))
    assert rig.reply(*(flow.reply() for flow in flows[:10]))["flows"]["tracked"] == 100
    rig.appliance.wait_until(lambda status: status["flows"]["tracked"] == 10, "ageing", 15)


@pytest.mark.parametrize("busy_poll", [False, True])
def test_an_idle_thread_sleeps_unless_told_to_poll(make, busy_poll):
    appliance = make(
        mode="ids",
        port=[{"device": "net_null0,no-rx=1"}],
        cores={"rx": "1", "workers": "0", "busy_poll": busy_poll},
        suricata={"launch": False},
    ).start()
    threads = Path(f"/proc/{appliance.process.pid}/task").iterdir()
    [poller] = [each for each in threads if (each / "comm").read_text().startswith("idslb-rx")]

    def sleeps():
        return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", (poller / "status").read_text())[1])

    before = sleeps()
    time.sleep(0.5)
    assert (sleeps() - before < 5) == busy_poll
