"""idslbctl explain."""

from harness.frames import Conversation, ethernet, fragments, write_pcap
from harness.layers import ENCAPSULATIONS
from support import as_nobody, explain, run, udp_flows


def explain_frames(tmp_path, frames, *options):
    return explain(write_pcap(tmp_path / "in.pcap", frames), *options)


def test_explain_predicts_what_each_worker_gets(make, tmp_path):
    frames = [
        flow.send(bytes(30))
        for version, wrap in ENCAPSULATIONS.values()
        if version == 4
        for flow in udp_flows(20, wrap=wrap)
    ]
    frames += [
        ethernet(piece)
        for n, flow in enumerate(udp_flows(50, 100))
        for piece in fragments(flow.packet(False, bytes(99)), 48, n)[::-1]
    ]
    appliance = make(suricata={"threads": 5}, balance={"seed": 3, "key": "five-tuple"})
    report = explain_frames(tmp_path, frames, "--config", appliance.path)
    actual = appliance.replay(tmp_path / "in.pcap")["workers"]
    assert [worker["packets"] for worker in report["workers"]] == [worker["packets"] for worker in actual]
    assert report["layers"]["vxlan"] == report["layers"]["vlan"] == 20 and report["layers"]["fragment"] == 150


def test_explain_finds_split_vlans_and_missing_directions(tmp_path):
    split = Conversation(wrap=lambda packet, reply: ethernet(packet, vlans=[10 + reply])).http("/")
    half = Conversation(client_port=5)
    report = explain_frames(tmp_path, split + [half.send(bytes(900)) for _ in range(5)])
    assert report["one_direction"]["flows"] == 3
    assert (report["heaviest"][0]["src_port"], report["heaviest"][0]["bytes"]) == (5, 5 * 954)
    assert "vlan.use-for-tracking" in report["advice"][0] and report["advice"][1].startswith("1 TCP")


def test_explain_suggests_five_tuple_behind_a_nat_and_only_there(tmp_path):
    nat = [frame for port in range(2000, 2400) for frame in Conversation(client_port=port).http("/")]
    [advice] = explain_frames(tmp_path, nat, "--workers", "4")["advice"]
    assert "five-tuple" in advice
    assert (
        explain_frames(tmp_path, [flow.send() for flow in udp_flows(2000)], "--workers", "4")["advice"] == []
    )


def test_explain_needs_no_root_and_refuses_bad_input(public_folder):
    write_pcap(public_folder / "in.pcap", Conversation().http("/"))
    assert "10.0.0.1" in as_nobody(public_folder, "idslbctl", "explain", "in.pcap").stdout
    for arguments in [("absent.pcap",), ("in.pcap", "--workers", "97"), ()]:
        assert as_nobody(public_folder, "idslbctl", "explain", *arguments).returncode == 2


def test_text_from_the_wire_cannot_steer_a_terminal(tmp_path):
    hosts = ["a\x9b2J.example".encode(), "b\u202e.example".encode(), b"c\xff\xfe.example"]
    frames = []
    for port, host in enumerate(hosts, 2000):
        flow = Conversation(client_port=port)
        frames += [*flow.handshake(), flow.send(b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % host)]
    capture = write_pcap(tmp_path / "in.pcap", frames)
    text, as_json = (run("idslbctl", "explain", capture, *options).stdout for options in ([], ["--json"]))
    assert text.isascii() and as_json.isascii()
    assert all(shown in text for shown in ("a\\x9b2j.example", "b\\u202e.example", "c\\xff\\xfe.example"))
