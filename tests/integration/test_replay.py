"""--read and --write."""

import pytest

from harness.frames import UDP, Conversation, ethernet, read_pcap, write_pcap
from support import ATTACK, nonzero, suricata_settings, udp_flows


def test_a_replay_waits_for_slow_workers_and_gives_them_the_files_times(make, tmp_path):
    frames = [flow.send(b"x" * 100) for flow in udp_flows(100)] * 200
    appliance = make(dpdk={"ring_size": 64}, cores={"rx": "500-510"}, suricata={"instances": 2, "threads": 2})
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert nonzero(summary["outcomes"]) == {"inspected_pass": 20000}
    assert read_pcap(appliance.folder / "out.pcap") == frames
    assert {flow["flow"]["start"][:7] for flow in appliance.events("flow")} == {"2023-11"}


@pytest.mark.parametrize(("mode", "forwarded"), [("ips", 3), ("inline-ids", 9)])
def test_write_holds_what_the_mode_would_forward(make, tmp_path, mode, forwarded):
    frames = Conversation().http("/attack")
    appliance = make(ATTACK, mode=mode)
    appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert read_pcap(appliance.folder / "out.pcap") == frames[:forwarded]
    assert len(appliance.events("alert")) == 1


@pytest.mark.parametrize(("mode", "leaves"), [("ips", b"honest"), ("inline-ids", b"evader")])
def test_only_in_ips_may_suricata_rewrite_an_overlapping_segment(make, tmp_path, mode, leaves):
    flow = Conversation(server_port=7777)
    frames = [*flow.handshake(), flow.send(b"honest")]
    flow.sequence[0] -= 6
    appliance = make(mode=mode, suricata=suricata_settings("stream.inline=yes"))
    appliance.replay(write_pcap(tmp_path / "in.pcap", [*frames, flow.send(b"evader")]))
    assert read_pcap(appliance.folder / "out.pcap")[-1][-6:] == leaves


def test_frames_of_any_length_go_to_a_worker_and_come_out_whole(make, tmp_path):
    frames = [
        b"",
        b"\1",
        ethernet(b"", 0x0800),
        *[Conversation(protocol=UDP).send(b"x" * 65507)] * 200,
        bytes(200000),
    ]
    appliance = make()
    assert nonzero(appliance.replay(write_pcap(tmp_path / "in.pcap", frames))["outcomes"]) == {
        "inspected_pass": 204
    }
    assert read_pcap(appliance.folder / "out.pcap") == frames


def test_a_capture_cut_short_is_replayed_up_to_the_cut(make, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", [flow.send() for flow in udp_flows(10)])
    capture.write_bytes(capture.read_bytes()[:-5])
    appliance = make(mode="ids")
    result = appliance.run("--read", capture)
    assert result.returncode == 0 and "cut short or damaged after 9 packets" in result.stderr
    assert len(appliance.events("flow")) == 9


def test_a_full_disk_fails_the_replay(make, tmp_path):
    result = make().run(
        "--read", write_pcap(tmp_path / "in.pcap", Conversation().http("/")), "--write", "/dev/full"
    )
    assert result.returncode == 1 and "No space left" in result.stderr
