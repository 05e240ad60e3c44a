"""A flow stays whole on one worker, whatever wraps it or cuts it up."""

import random
import struct

import pytest

from harness.frames import (
    ICMP,
    SYN,
    UDP,
    Conversation,
    address,
    ethernet,
    fragments,
    ip,
    read_pcap,
    write_pcap,
)
from harness.layers import ENCAPSULATIONS, tagged, vxlan, vxlan_packet
from support import ATTACK, Rig, conversations, identities, nonzero, run_suricata, split_attack, udp_flows

KEYS = ["address-pair", "five-tuple"]


@pytest.mark.parametrize("name", ENCAPSULATIONS)
def test_suricata_finds_an_attack_in_every_flow_under_each_encapsulation(make, tmp_path, name):
    flows = conversations(60, *ENCAPSULATIONS[name])
    frames = [frame for step in zip(*map(split_attack, flows), strict=True) for frame in step]
    appliance = make(ATTACK, suricata={"instances": 3})
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert sorted(alert["src_port"] for alert in appliance.events("alert")) == list(range(2000, 2060))
    assert read_pcap(appliance.folder / "out.pcap") == frames[:300]
    assert all(worker["packets"] for worker in summary["workers"]) and not any(summary["malformed"].values())


def cut(chance, size, inner=False, tunnel=False):
    """A wrapper that gives a list of fragments, shuffled."""

    def pieces(packet, piece_size):
        return fragments(packet, piece_size, chance.randrange(1 << 16))

    def wrap(packet, reply):
        packets = pieces(packet, 24) if inner else [packet]
        if tunnel:
            packets = [vxlan_packet(each, reply) for each in packets]
        if size:
            packets = [piece for each in packets for piece in pieces(each, size)]
        chance.shuffle(packets)
        return list(map(ethernet, packets))

    return wrap


CUTS = {
    "ipv4": (4, {"size": 8}),
    "ipv6": (6, {"size": 16}),
    "outer": (4, {"size": 8, "tunnel": True}),
    "inner": (4, {"size": 0, "tunnel": True, "inner": True}),
    "both": (4, {"size": 40, "tunnel": True, "inner": True}),
}


def fragmented_attacks(name, count):
    """Whole packets, but for the one that completes the attack."""
    version, options = CUTS[name]
    for flow in conversations(count, version, vxlan() if options.get("tunnel") else tagged()):
        start = [*flow.handshake(), flow.send(b"GET /att")]
        flow.wrap = cut(random.Random(flow.client_port), **options)
        yield start + flow.send(b"ack HTTP/1.1\r\nHost: example.test\r\n\r\n")


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("name", CUTS)
def test_shuffled_fragments_follow_their_flow_and_leave_as_they_came(make, tmp_path, name, key):
    flows = list(fragmented_attacks(name, 40))
    capture = write_pcap(tmp_path / "in.pcap", [frame for flow in flows for frame in flow])
    appliance = make(ATTACK, suricata={"instances": 3}, balance={"key": key})
    summary = appliance.replay(capture)
    reference = run_suricata(
        capture, appliance.folder / "test.rules", tmp_path / "reference", "--simulate-ips"
    )
    assert len(appliance.events("alert")) == 40
    assert identities(appliance.events("alert")) == identities(
        event for event in reference if "alert" in event
    )
    assert (
        nonzero(summary["outcomes"])["inspected_drop"] == 40 and summary["events"]["fragments_unmatched"] == 0
    )
    sent, forwarded = iter(read_pcap(capture)), read_pcap(appliance.folder / "out.pcap")
    assert len(forwarded) == summary["received"] - 40 and all(frame in sent for frame in forwarded)


@pytest.mark.parametrize("name", CUTS)
@pytest.mark.sanitized
def test_fragments_find_their_flow_across_rx_cores(make, name):
    rig = Rig(
        make,
        worker=[],
        cores={"rx": "0,1,1"},
        suricata={"threads": 8},
        balance={"key": "five-tuple", "fragment_hold": "20s"},
    )
    chance, used = random.Random(3), set()
    for frames in fragmented_attacks(name, 12):
        before = len(rig.seen())
        for frame in frames:
            rig.outside.send([frame], chance.randrange(3))
        rig.settle()
        seen = rig.seen()[before:]
        assert (
            sorted(each.frame for each in seen) == sorted(frames) and len({each.thread for each in seen}) == 1
        )
        used.add(seen[0].thread)
    assert len(used) > 1


@pytest.mark.parametrize(
    ("mode", "outcomes"),
    [("ips", {"missed_drop": 3000, "inspected_pass": 300}), ("ids", {"inspected_pass": 3300})],
)
def test_a_flood_of_headless_fragments_is_bounded_and_disturbs_nothing(make, mode, outcomes):
    rig = Rig(
        make,
        worker=[],
        mode=mode,
        balance={"fragment_packets": 64},
        failure={"worker_down": "pass"},
        suricata={"threads": 4},
    )
    good = [flow.send() for flow in udp_flows(300)]
    for number, flow in enumerate(udp_flows(3000, 1000)):
        rig.outside.send([ethernet(fragments(flow.packet(False, bytes(100)), 64, number)[1])])
        if number % 10 == 0:
            rig.outside.send([good[number // 10]])
        if number % 500 == 499:
            rig.appliance.wait_until(
                lambda status, sent=number: status["received"] > sent and status["in_flight"] <= 64,
                "the bound",
            )
    status = rig.settle()
    assert nonzero(status["outcomes"]) == outcomes and status["events"]["fragments_unmatched"] == 3000
    assert status["flows"]["tracked"] == 300 and all(worker["packets"] for worker in status["workers"])
    assert sorted(rig.inside.frames) == (sorted(good) if mode == "ips" else [])


def test_fragments_cannot_fill_a_slow_worker(make):
    rig = Rig(make, worker=["--delay", "500"], dpdk={"ring_size": 128}, failure={"worker_down": "pass"})
    flood, flow = udp_flows(2)
    rig.send(flow.send())
    rig.reply(flow.reply())
    for number in range(1000):
        rig.outside.send(map(ethernet, fragments(flood.packet(False, bytes(100)), 64, number)))
        if number % 50 == 0:
            rig.outside.send([flow.send(b"whole")])
    status = rig.settle()
    assert status["causes"]["missed_drop"]["fragment_limit"] > 100 and status["outcomes"]["missed"] == 0
    assert sum(seen.frame.endswith(b"whole") for seen in rig.seen()) == 20


def test_the_largest_datagram_passes_however_many_cores_share_a_workers_budget(make):
    rig = Rig(make, worker=["--delay", "500"], cores={"rx": "0,0,1,1"}, dpdk={"ring_size": 256})
    pieces = [ethernet(each) for each in fragments(udp_flows(1)[0].packet(False, bytes(65000)), 1480, 1)]
    assert nonzero(rig.send(*pieces)["outcomes"]) == {"inspected_pass": 44}


@pytest.mark.parametrize("key", KEYS)
def test_icmp_errors_and_differently_tagged_replies_join_their_flow(make, key):
    rig = Rig(make, worker=[], cores={"rx": "0-1"}, suricata={"threads": 8}, balance={"key": key})
    for number in range(60):
        version = (4, 6)[number % 2]
        flow = Conversation(address(number, version), address(999, version), 3000 + number, 53, UDP)
        quoted = flow.packet(False, bytes([number]))
        error = ip(
            address(5000, version),
            flow.client,
            ICMP if version == 4 else 58,
            struct.pack("!BBHI", 3, 1, 0, 0) + quoted,
        )
        rig.outside.send([ethernet(quoted, vlans=[10])])
        rig.inside.send(
            [ethernet(error, vlans=[10]), ethernet(flow.packet(True, bytes([number])), vlans=[20, 30])]
        )
    assert rig.settle()["outcomes"]["inspected_pass"] == 180
    threads = rig.threads_by(lambda frame: frame[-1])
    assert all(len(used) == 1 for used in threads.values()) and len(set().union(*threads.values())) > 4


@pytest.mark.parametrize(("key", "workers"), [("address-pair", 1), ("five-tuple", 4)])
def test_only_five_tuple_spreads_one_address_pair(make, key, workers):
    rig = Rig(make, worker=[], suricata={"threads": 4}, balance={"key": key})
    rig.send(*(Conversation(client_port=port).send(flags=SYN) for port in range(2000, 2200)))
    assert len({seen.thread for seen in rig.seen()}) == workers


def test_placement_differs_between_runs_unless_the_seed_is_set(make):
    def placement(**balance):
        rig = Rig(make, worker=[], suricata={"threads": 4}, balance=balance)
        rig.send(*(flow.send() for flow in udp_flows(50)))
        rig.appliance.stop()
        return rig.threads_by(bytes)

    assert placement() != placement()
    assert placement(seed=7) == placement(seed=7)


@pytest.mark.parametrize(
    ("model", "asked", "held"),
    [("mlx5", True, False), ("mlx5", False, True), ("ice", True, True), ("i40e", True, True)],
)
@pytest.mark.sanitized
def test_a_worker_sees_a_two_port_tap_in_order(make, model, asked, held):
    balance = {"handshake_hold": "1s"} | ({"nic_timestamps": True} if asked else {})
    rig = Rig(make, model=model, worker=[], mode="ids", cores={"rx": "0-1"}, balance=balance)
    flows = [flow.http("/")[:6] for flow in conversations(40, 4, tagged())]
    rig.outside.pause(True)
    for number, frames in enumerate(flows):
        for step, frame in enumerate(frames):
            # The server's side is on the port that is polled first.
            (rig.outside if step in (1, 4) else rig.inside).send([frame], timestamp=1 + number * 10 + step)
    rig.inside.describe()
    rig.outside.pause(False)
    events = rig.settle()["events"]
    seen = [each.frame for each in rig.seen()]
    assert all([frame for frame in seen if frame in frames] == frames for frames in flows)
    assert bool(events["held_for_order"]) == held and events["order_timeouts"] == 0


def test_the_hold_for_a_missing_syn_is_bounded(make):
    rig = Rig(make, worker=[], mode="ids")
    status = rig.send(*(flow.handshake()[1] for flow in conversations(1000, 4, tagged())))
    assert (
        nonzero(status["outcomes"]) == {"inspected_pass": 1000} and status["events"]["order_timeouts"] == 1000
    )


def test_malformed_packets_are_inspected_and_counted_by_cause(make):
    rig = Rig(make, worker=[])
    packet = Conversation().packet(False)
    nested = packet
    for _ in range(40):
        nested = ip("10.0.0.1", "10.0.0.2", 4, nested)
    frames = [
        ethernet(packet[:-1]),
        ethernet(ip("10.0.0.1", "10.0.0.2", 4, b"\x40" + packet[1:])),
        ethernet(nested),
    ]
    status = rig.send(*frames)
    assert status["malformed"] == {"truncated": 1, "bad_header": 1, "too_deep": 1}
    assert [seen.frame for seen in rig.seen()] == rig.inside.frames == frames
