"""Captures as people have them, in --read, explain and the replayer."""

import gzip
import json
import random
import struct
import subprocess
import time

import pytest

from harness.captures import LINK_TYPES, pcapng
from harness.frames import Conversation, address, ethernet, read_pcap, write_pcap
from support import ATTACK, explain, identities, run, run_suricata

PACKETS = [
    frame[14:]
    for flow in (Conversation(), Conversation("fd00::1", "fd00::2"))
    for frame in flow.http("/attack")
]
FRAMES = list(map(ethernet, PACKETS))


def replayed(capture):
    """The IP packets that the replayer makes of it."""
    out = capture.with_name("replayed")
    result = run("idslb-replay", "--read", capture, "--loops", "1", "--write", out)
    assert result.returncode == 0, result.stderr
    return [frame[14:] for frame in read_pcap(out)]


def assert_read_as_ethernet_is(make, capture):
    appliance = make(ATTACK, mode="ids")
    assert appliance.replay(capture)["received"] == explain(capture)["packets"] == len(PACKETS)
    reference = write_pcap(appliance.folder / "ethernet.pcap", FRAMES)
    stock = run_suricata(reference, appliance.folder / "test.rules", appliance.folder / "stock")
    assert identities(appliance.events()) == identities(stock) and len(appliance.events("alert")) == 2
    assert replayed(capture) == PACKETS


@pytest.mark.parametrize("name", LINK_TYPES)
def test_each_link_type_gives_the_events_of_ethernet(make, tmp_path, name):
    number, wrap = LINK_TYPES[name]
    capture = write_pcap(tmp_path / "in.pcap", map(wrap, PACKETS), link_type=number)
    assert run("tcpdump", "-nr", capture, check=True).stdout.count("GET /attack") == 2
    assert_read_as_ethernet_is(make, capture)


@pytest.mark.parametrize("order", "<>")
def test_a_gzipped_pcapng_may_mix_interfaces(make, tmp_path, order):
    numbers, wraps = zip((1, ethernet), *LINK_TYPES.values(), strict=True)
    packets = [(n % len(wraps), wraps[n % len(wraps)](packet)) for n, packet in enumerate(PACKETS)]
    (capture := tmp_path / "in.pcapng.gz").write_bytes(gzip.compress(pcapng(numbers, packets, order)))
    assert_read_as_ethernet_is(make, capture)


def test_what_mergecap_makes_is_read(tmp_path):
    first = write_pcap(tmp_path / "a", FRAMES[:9])
    second = write_pcap(tmp_path / "b", PACKETS[9:], link_type=101, start=1)
    run("mergecap", "-w", tmp_path / "merged", first, second, check=True)
    assert replayed(tmp_path / "merged") == PACKETS


def test_a_folders_files_are_merged_by_time(make, tmp_path):
    (folder := tmp_path / "captures").mkdir()
    write_pcap(folder / "dump10", FRAMES[9:], start=1)
    write_pcap(folder / "dump9 left", FRAMES[1:9:2], 0.002, start=0.001)
    write_pcap(folder / "dump9 right", FRAMES[0:9:2], 0.002)
    (folder / "notes.txt").write_text("from the switch in room 4\n")
    assert_read_as_ethernet_is(make, folder)
    assert any("notes.txt" in line for line in explain(folder)["advice"])


def test_a_folder_may_have_more_overlapping_files_than_can_be_open(make, tmp_path):
    (folder := tmp_path / "captures").mkdir()
    for number in range(1100):
        flow = Conversation(address(number))
        # Some are longer than one read, even when they are gzipped.
        filler = [flow.reply(random.randbytes(1400)) for _ in range(30)] if number % 99 == 0 else []
        frames = [*flow.handshake(), *filler, flow.send(b"evil")]
        path = write_pcap(folder / f"{number}.pcap", frames, 0.1, start=number / 1e6)
        if number % 2 == 1:
            path.write_bytes(gzip.compress(path.read_bytes()))
    appliance = make('alert tcp-pkt any any -> any any (content:"evil"; dsize:4; sid:1;)\n', mode="ids")
    result = run("prlimit", "--nofile=1024", *appliance.command("--read", folder))
    assert (result.returncode, "warning" in result.stderr) == (0, False), result.stderr
    assert len({alert["src_ip"] for alert in appliance.events("alert")}) == 1100


def test_gzipped_parts_that_are_joined_read_as_one_file(tmp_path):
    whole = write_pcap(tmp_path / "whole", FRAMES).read_bytes()
    parts = [gzip.compress(part) for part in (whole[:100], b"", whole[100:])]
    (joined := tmp_path / "joined").write_bytes(b"".join(parts) + bytes(9))
    assert replayed(joined) == PACKETS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cannot read the capture"),
        (b"\n\nsome text that is long enough\n", "cannot read the capture"),
        (pcapng([1], []), "holds no packet"),
        (pcapng([127], [(0, bytes(60))]), "1 of type 802.11 plus radiotap"),
        (gzip.compress(pcapng([1], [(0, FRAMES[0])]))[:30], "cannot read the capture"),
        (None, "holds no packet"),
    ],
    ids=["empty", "text", "no packet", "wireless", "cut gzip", "empty folder"],
)
def test_a_file_that_yields_no_packet_is_an_error(make, tmp_path, content, cause):
    capture = tmp_path / "in"
    capture.mkdir() if content is None else capture.write_bytes(content)
    for result in (
        make().run("--read", capture),
        run("idslbctl", "explain", capture),
        run("idslb-replay", "--read", capture, "--write", "/dev/null"),
    ):
        assert result.returncode == 2 and cause in result.stderr and "tcprewrite" not in result.stderr


def test_packets_that_are_cut_off_get_a_warning(make, tmp_path):
    run(
        "editcap", "-s", "80", write_pcap(tmp_path / "whole", FRAMES), capture := tmp_path / "cut", check=True
    )
    for text in (
        make(mode="ids").run("--read", capture).stderr,
        run("idslbctl", "explain", capture).stdout,
        run("idslb-replay", "--read", capture, "--loops", "1", "--write", "/dev/null").stderr,
    ):
        assert "4 packets were cut short by the capture's snap length" in text


def test_a_capture_that_takes_long_shows_its_progress(tmp_path):
    record = struct.pack("<IIII", 1_700_000_001, 0, len(FRAMES[0]), len(FRAMES[0])) + FRAMES[0]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["idslbctl", "explain", "-", "--json"], **pipes) as reader:
        reader.stdin.write(write_pcap(tmp_path / "in.pcap", []).read_bytes() + record * 20000)
        time.sleep(3.1)
        report, log = reader.communicate(record * 20000)
    assert json.loads(report)["packets"] == 40000 and b"packets of" in log
