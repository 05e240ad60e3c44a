"""Each RX core has its own group of workers, and new flows leave it when it is busy."""

import signal
from collections import defaultdict

import pytest

from harness.frames import SYN, UDP, Conversation, address, ethernet, write_pcap
from support import Rig, explain, nonzero, offer, udp_flows

THREE_CORES = {"rx": "0,1,1"}
# No flow spills over because the machine is busy and a worker is late.
NO_SLOWING = {"overload": "drop"}


@pytest.mark.parametrize(("workers", "group"), [(6, 2), (7, 3), (2, 2), (1, 1)])
def test_a_core_feeds_only_its_group_as_explain_predicts(make, tmp_path, workers, group):
    rig = Rig(
        make,
        model="mlx5",
        worker=[],
        cores=THREE_CORES,
        suricata={"threads": workers},
        balance={"seed": 3},
        failure=NO_SLOWING,
    )
    flows = udp_flows(600)
    requests, replies = [flow.send() for flow in flows], [flow.reply() for flow in flows]
    for first in range(0, 600, 100):
        rig.send(*requests[first : first + 100])
        rig.reply(*replies[first : first + 100])
    worker_of = {seen.frame: seen.thread for seen in rig.seen()}
    assert [worker_of[frame] for frame in requests] == [worker_of[frame] for frame in replies]

    groups = defaultdict(set)  # each core sends on its own queue
    for frame, queue in zip(rig.inside.frames, rig.inside.queues, strict=True):
        groups[queue].add(worker_of[frame])
    assert len(groups) == 3 and max(map(len, groups.values())) == group

    without_ip = [ethernet(bytes(46), 0x88B5, macs=bytes([2] * 11 + [number])) for number in range(30)]
    actual = [worker["packets"] for worker in rig.send(*without_ip)["workers"]]
    assert min(actual) > 0.7 * 1200 / workers
    capture = write_pcap(tmp_path / "in.pcap", requests + replies + without_ip)
    predicted = explain(capture, "--config", rig.appliance.path)["workers"]
    assert [worker["packets"] for worker in predicted] == actual


@pytest.mark.parametrize(("key", "workers"), [("address-pair", 1), ("five-tuple", 6)])
def test_only_five_tuple_takes_an_address_pair_beyond_its_group(make, key, workers):
    rig = Rig(
        make, worker=[], cores=THREE_CORES, suricata={"threads": 6}, balance={"key": key}, failure=NO_SLOWING
    )
    rig.send(*(Conversation(client_port=port).send(flags=SYN) for port in range(2000, 2200)))
    assert len({seen.thread for seen in rig.seen()}) == workers


def aimed_flows(count, first=0):
    """Both addresses differ from the first flow's in the same bits, so RSS gives them all to one core."""
    return [
        Conversation(address(n), address(n + 65536), 1024, 5000, UDP).send()
        for n in range(first, first + count)
    ]


def rig_with_two_groups(make, *worker, **config):
    """Returns the rig, and the worker that aimed flows go to."""
    rig = Rig(make, worker=list(worker), cores={"rx": "0,1"}, suricata={"instances": 2}, **config)
    processes = [rig.worker, rig.appliance.start_plain_worker(*worker)]
    packets = [each["packets"] for each in rig.send(*aimed_flows(10))["workers"]]
    assert sorted(packets) == [0, 10]
    return rig, packets.index(10), processes[packets.index(10)]


def test_flows_aimed_at_one_core_spill_over_before_anything_is_shed(make):
    rig, target, process = rig_with_two_groups(
        make, dpdk={"ring_size": 1024}, failure=NO_SLOWING | {"freeze_timeout": "1h"}
    )
    process.send_signal(signal.SIGSTOP)
    for first in range(10, 1010, 50):
        offer(rig, aimed_flows(50, first))
        status = rig.appliance.wait_until(
            lambda status: status["in_flight"] == status["workers"][target]["in_flight"], "the other worker"
        )
    # The core has its worker's whole budget, and shedding would start at half of that.
    assert status["workers"][target]["in_flight"] == 384
    assert status["workers"][1 - target]["packets"] == 1000 - 384
    process.send_signal(signal.SIGCONT)
    assert nonzero(rig.settle()["outcomes"]) == {"inspected_pass": 1010}


def test_flows_leave_a_worker_that_is_late_although_it_has_room(make):
    rig, target, _ = rig_with_two_groups(
        make, "--delay", "3000", dpdk={"ring_size": 16384}, failure={"freeze_timeout": "1h"}
    )
    for first in range(10, 5000, 20):  # well short of the 6,144 at which a full queue spills
        status = offer(rig, aimed_flows(20, first))
        if status["workers"][1 - target]["bytes"]:
            break
    assert status["workers"][1 - target]["bytes"] and not status["outcomes"]["missed_drop"]
