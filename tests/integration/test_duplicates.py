"""normalize.duplicates: a mirror that shows each packet twice."""

import pytest

from harness.appliance import wait_for
from harness.compare import REPEATABLE, assert_same_events
from harness.frames import Conversation, ethernet, fragments, routed, write_pcap
from harness.nic import DRIVER, Wire
from harness.wrappers import erspan3
from support import ATTACK, conversations, explain, nonzero, query, run_suricata

NORMALIZE = {"duplicates": "2ms"}
RECORD = {"dir": "capture", "max_size": "100MiB"}


def doubled(frames):
    """Each frame, and then its copy from the other side of a router."""
    return [
        each
        for frame in frames
        for each in (frame, ethernet(routed(frame[14:]), vlans=[20], macs=bytes(range(12))))
    ]


def single_traffic():
    flows = conversations(20, 4, Conversation().wrap) + conversations(20, 6, Conversation().wrap)
    frames = [frame for n, flow in enumerate(flows) for frame in flow.http("/attack" if n % 2 else "/")]
    flow = Conversation(client_port=9)
    return [*frames, *flow.handshake(), *map(ethernet, fragments(flow.request("/attack")[14:], 24, 7))]


@pytest.mark.sanitized
def test_doubled_traffic_gives_the_events_and_the_recording_of_the_single(make, tmp_path):
    frames = single_traffic()
    suricata = {"threads": 2, "args": ["-S", "test.rules", *REPEATABLE]}
    appliance = make(ATTACK, mode="ids", normalize=NORMALIZE, record=RECORD, suricata=suricata)
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", doubled(frames), 0.00005))
    single = write_pcap(tmp_path / "single.pcap", frames)
    stock = run_suricata(single, appliance.folder / "test.rules", tmp_path / "stock", *REPEATABLE)
    assert_same_events(appliance.events(), stock)
    assert nonzero(summary["causes"]["bypassed"]) == {"duplicate": len(frames)}
    assert query(appliance)[0] == frames


def test_on_a_port_a_duplicate_reaches_no_worker_and_no_mirror(make):
    span, mirror = Wire(0), Wire(2)
    appliance = make(
        mode="ids",
        port=[{"device": span.device}],
        dpdk=DRIVER,
        normalize={"duplicates": "100ms"},
        mirror=[{"devices": [mirror.device]}],
        suricata={"launch": False},
    )
    appliance.start().start_plain_worker()
    frames = Conversation().http("/")
    frames[1], second = (copies := doubled(frames))[3], copies[2]
    span.send([*copies[:2], frames[1], second, *copies[4:]])
    status = appliance.settled(18)
    assert nonzero(status["outcomes"]) == {"inspected_pass": 9, "bypassed": 9}
    assert status["flows"]["created"] == 1
    wait_for(lambda: len(mirror.frames) >= 9, "the copies")
    appliance.stop()
    assert mirror.frames == frames


def test_a_retransmission_and_a_changed_payload_are_kept(make, tmp_path):
    flow = Conversation(server_port=7777)
    frames = [*flow.handshake(), honest := flow.send(b"honest")]
    flow.sequence[0] -= 6
    # The same two 16-bit words in another order, so the checksum is the same too.
    frames += [honest, doubled([flow.send(b"nehost")])[1]]
    summary = make(mode="ids", normalize=NORMALIZE).replay(write_pcap(tmp_path / "in.pcap", frames))
    assert nonzero(summary["outcomes"]) == {"inspected_pass": 6}


def test_a_flow_stays_whole_whichever_copy_comes_first(make, tmp_path):
    frames = doubled(Conversation().http("/attack"))
    frames[2:4], frames[6:8] = frames[3:1:-1], frames[7:5:-1]
    appliance = make(ATTACK, mode="ids", normalize=NORMALIZE)
    appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert len(appliance.events("flow")) == len(appliance.events("alert")) == 1


def test_duplicates_are_found_inside_a_mirrors_tunnel(make, tmp_path):
    packets = [frame[14:] for frame in Conversation().http("/")]
    frames = [erspan3()(each, False) for packet in packets for each in (packet, routed(packet))]
    appliance = make(mode="ids", normalize=NORMALIZE | {"unwrap": ["erspan3"]})
    assert appliance.replay(write_pcap(tmp_path / "in.pcap", frames))["outcomes"]["bypassed"] == 9


def test_explain_reports_their_share(make, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", doubled(frames := single_traffic()))
    report = explain(capture)
    assert {"packets": len(frames), "percent": 50, "removed": False}.items() <= report["duplicates"].items()
    assert any("[normalize]" in line for line in report["advice"])
    report = explain(capture, "--config", make(mode="ids", normalize=NORMALIZE).path)
    assert (report["packets"], report["duplicates"]["percent"]) == (len(frames), 50)


@pytest.mark.parametrize(("mode", "window", "cause"), [("ips", "2ms", "Inline"), ("ids", "1s", "100")])
def test_it_is_refused_inline_and_past_its_limit(make, mode, window, cause):
    result = make(mode=mode, normalize={"duplicates": window}).run("--check")
    assert result.returncode == 2 and cause in result.stderr
