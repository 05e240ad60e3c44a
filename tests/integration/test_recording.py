"""The recorder and idslbctl query."""

import json
import os
import shutil
import subprocess
import time

import pytest

from harness.appliance import CHECKOUT, wait_for
from harness.frames import Conversation, address, ethernet, fragments, write_pcap
from harness.layers import vxlan, vxlan_packet
from support import ATTACK, Rig, frames_in, query, run, udp_flows

RECORD = {"dir": "capture", "max_size": "100MiB"}


def files(appliance):
    return sorted((appliance.folder / "capture").glob("idslb-*.pcapng"))


def record(make, frames, rules="", gap=0.0001, **keys):
    appliance = make(rules, record=RECORD | keys)
    assert appliance.replay(write_pcap(appliance.folder / "in.pcap", frames, gap))["record"]["missed"] == 0
    return appliance


def bulk(count, size=1400):
    """Each flow in a stretch of its own."""
    return [flow.send(bytes(size)) for flow in udp_flows(count // 100) for _ in range(100)]


FILTERS = [
    "",
    "tcp",
    "ip6",
    "udp port 53 or tcp dst port 80",
    "vlan",
    "not ip",
    "greater 500",
    "tcp[13] & 2 != 0",
]
CASES = [
    "bug-4810",
    "bug-6402-01",
    "geneve-decoder",
    "ips-state-1",
    "ja4-quic",
    "filestore-ftp-active-mode",
    "file-match-crossed",
]


@pytest.mark.parametrize("name", CASES)
def test_a_query_gives_what_tcpdump_finds_in_the_original(make, corpus, name):
    capture = corpus / "cases" / name / "input.pcap"
    appliance = make(mode="ids", record=RECORD, suricata={"instances": 2})
    appliance.replay(capture)
    flow = json.loads(run("idslbctl", "explain", capture, "--json").stdout)["heaviest"][-1]
    ends = "host {src_ip} and host {dest_ip} and port {src_port} and port {dest_port}".format(**flow)
    for expression in [*FILTERS, ends, f"src host {flow['src_ip']}"]:
        words = expression.split()
        assert query(appliance, *words)[0] == frames_in(capture, *words), expression


def test_wireshark_sees_times_ports_and_outcomes_and_others_see_nothing(make):
    rig = Rig(make, ATTACK, record=RECORD)
    rig.connect(flow := Conversation())
    rig.send(flow.request("/attack"))
    rig.reply(flow.reply())
    assert len(query(rig.appliance)[0]) == 5  # during capture

    fields = ["-Tfields", "-eframe.interface_name", "-eframe.comment", "-eframe.time_epoch"]
    for path in (*files(rig.appliance), rig.appliance.folder / "found.pcapng"):
        lines = [line.split() for line in run("tshark", "-r", path, *fields, check=True).stdout.splitlines()]
        assert [line[:2] for line in lines[2:]] == [
            ["outside", "inspected_pass"],
            ["outside", "inspected_drop"],
            ["inside", "blocked"],
        ]
        assert abs(float(lines[0][2]) - time.time()) < 60
        assert any(not line[2].endswith("000") for line in lines)
    folder = rig.appliance.folder / "capture"
    assert all(path.stat().st_mode & 0o007 == 0 for path in [folder, *folder.iterdir()])


def test_the_index_spares_most_reading_and_is_rebuilt_when_lost_or_damaged(make):
    frames = bulk(10_000)
    appliance = record(make, frames, file_size="8MiB")
    first, second = (path.with_suffix(".pcapng.index") for path in files(appliance))
    sound = first.read_bytes()
    for harm in (
        lambda: None,
        second.unlink,
        lambda: first.write_bytes(sound[:5000] + bytes(3000) + sound[8000:]),
    ):
        harm()
        for number in (7, 90):
            found, report = query(appliance, "host", address(number))
            assert found == frames[number * 100 : (number + 1) * 100]
            assert report["bytes_read"] < report["bytes_stored"] / 5
    assert (first.read_bytes(), second.exists()) == (sound, True)


def test_times_in_each_form(make):
    frames = [flow.send() for flow in udp_flows(10)]
    appliance = record(make, frames, gap=60)  # from 22:13:20 UTC
    assert (
        query(appliance, "--from", "2023-11-14T22:15:20Z", "--to", "2023-11-14T23:17:20.000000+0100")[0]
        == frames[2:5]
    )
    assert query(appliance, "--from", "10m ago")[0] == []
    assert query(appliance, "--to", "10m ago")[0] == frames
    result = run("idslbctl", "--config", appliance.path, "query", "--from", "yesterday", "-w", "/dev/null")
    assert (result.returncode, "not a time" in result.stderr) == (2, True)


@pytest.mark.parametrize("client", ["10.0.0.1", "fd00::1"])
def test_an_alert_fetches_its_whole_flow_and_no_other(make, client):
    server = "fd00::2" if ":" in client else "10.0.0.2"
    earlier, flow, later = (
        Conversation(client, server, wrap=vxlan(), sequence=[n, n]) for n in (10**6, 10**7, 10**8)
    )
    wanted = [*flow.handshake(), flow.request("/attack")]
    wanted += [
        ethernet(piece) for piece in fragments(vxlan_packet(flow.packet(True, bytes(900)), True), 400, 9)
    ][::-1]
    wanted += flow.close()
    other = Conversation(client, server, 7).http("/fine")
    appliance = make(ATTACK, mode="ids", record=RECORD)
    appliance.replay(
        write_pcap(appliance.folder / "in.pcap", earlier.http("/a") + other + wanted + later.http("/b"))
    )
    (alert,) = appliance.events("alert")
    assert query(appliance, "--eve", event=json.dumps(alert))[0] == wanted
    assert query(appliance, "port", "40000")[0] == []
    assert wanted[0] in query(appliance, "--inner", "port", "40000")[0]


def test_a_filter_and_a_cut_off_limit_what_is_kept(make):
    frames = bulk(300, 958)
    appliance = record(make, frames, filter=f"not host {address(1)}", flow_cutoff=5000)
    assert query(appliance)[0] == frames[:5] + frames[200:205]


def test_the_cut_off_starts_again_after_a_long_pause(make):
    frames = bulk(100)[:3]
    assert query(record(make, frames, gap=600, flow_cutoff=1))[0] == frames


def test_rotation_keeps_to_max_size_and_deletes_only_its_own_files(make, tmp_path):
    (folder := tmp_path / "shared").mkdir()
    strangers = [
        write_pcap(folder / name, [])
        for name in ("evidence.pcapng", "idslb-0000000000-20200101T000000Z.pcapng")
    ]
    frames = bulk(8000)
    appliance = make(record={"dir": folder, "max_size": "5MiB", "file_size": "1MiB"})
    for _ in range(2):
        appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
        assert 3 << 20 < sum(path.stat().st_size for path in folder.iterdir()) <= 5 << 20
        kept = query(appliance)[0]
        assert kept == frames[-len(kept) :]
    assert all(path.exists() for path in strangers)


@pytest.mark.threaded
def test_files_rotate_and_expire_by_age(make):
    rig = Rig(make, worker=[], record=RECORD | {"max_age": "3s"})
    (flow,) = udp_flows(1)
    wait_for(lambda: rig.send(flow.send()) and len(files(rig.appliance)) > 1, "a second file")
    wait_for(lambda: not list((rig.appliance.folder / "capture").iterdir()), "all to expire")


def test_a_full_disk_costs_only_the_recording_and_it_resumes(make, tmp_path, cleanup):
    (disk := tmp_path / "disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=4m", "none", disk, check=True)
    cleanup.callback(run, "umount", "--lazy", disk)
    (disk / "ballast").write_bytes(bytes(2 << 20))
    rig = Rig(make, worker=[], record=RECORD | {"dir": disk})
    for _ in range(5):
        rig.send(*bulk(1000))
    status = rig.appliance.wait_until(
        lambda status: status["record"]["packets"] + status["record"]["missed"] == 5000, "the disk"
    )
    assert (len(rig.inside.frames), status["health"]["state"]) == (5000, "degraded")
    assert len(query(rig.appliance)[0]) == status["record"]["packets"] < 2000

    (disk / "ballast").unlink()
    rig.send(last := udp_flows(1)[0].send(b"again"))
    assert query(rig.appliance)[0][-1] == last
    assert rig.appliance.stderr().count("No space left") == rig.appliance.stderr().count("writes again") == 1


def test_after_a_kill_in_mid_write_every_file_opens(make):
    appliance = make(
        mode="ids",
        port=[{"device": "net_null0,size=1500"}],
        suricata={"launch": False},
        record=RECORD | {"file_size": "20MiB"},
    )
    appliance.start().wait_until(lambda status: status["record"]["files"] > 1, "two files")
    appliance.process.kill()
    appliance.process.wait()
    for path in files(appliance):
        run("tshark", "-r", path, "-q", "--disable-protocol", "eth", check=True)

    # A power cut can leave half a block.
    os.truncate(last := files(appliance)[-1], max(4096, last.stat().st_size - 50_000))
    appliance.configure(port=[{"device": "net_null0,no-rx=1"}])
    appliance.start().stop()
    run("tshark", "-r", last, "-q", "--disable-protocol", "eth", check=True)


def test_a_later_format_is_refused_and_left_alone(make):
    appliance = record(make, bulk(100))
    (path,) = files(appliance)
    path.write_bytes(later := path.read_bytes().replace(b"recording 1 of", b"recording 2 of"))
    assert "format 2" in run("idslbctl", "--config", appliance.path, "query", "-w", "/dev/null").stderr
    appliance.replay(appliance.folder / "in.pcap")
    assert path.read_bytes() == later


def test_a_recording_of_format_1_still_opens(make):
    """tests/data/format-1 was written by the first release. Never make it anew."""
    appliance = make(record=RECORD)
    shutil.copytree(CHECKOUT / "tests/data/format-1", appliance.folder / "capture")
    assert query(appliance, "host", "10.0.0.1", "and", "port", "80")[0] == Conversation().http("/stored")


@pytest.mark.threaded
def test_capture_streams_live_packets_to_tcpdump(make):
    rig = Rig(make, worker=["--bypass"])
    wanted, other = udp_flows(2)
    command = ["idslbctl", "--name", rig.appliance.name, "capture", "host", wanted.client, "-w", "-"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as capture,
        subprocess.Popen(
            ["tcpdump", "-lnc2", "-r-"], stdin=capture.stdout, stdout=subprocess.PIPE, text=True
        ) as tcpdump,
    ):
        wait_for(lambda: rig.send(other.send(), wanted.send()) and tcpdump.poll() == 0, "two packets")
        capture.terminate()
        assert [wanted.client in line for line in tcpdump.stdout] == [True, True]
    status = rig.appliance.wait_until(
        lambda status: status["capture"]["clients"] == status["mempools"][0]["in_use"] == 0, "the end"
    )
    assert status["capture"]["missed"] == 0
    assert rig.appliance.ctl("capture", "hots", "x", "-w", "/dev/null").returncode == 2


def test_a_list_of_folders_shares_the_flows_and_is_queried_as_one(make):
    flows = udp_flows(60)
    frames = [flow.send(bytes(size)) for size in (10, 1400) * 40 for flow in flows]
    appliance = record(make, frames[:600])
    appliance.configure(record={"dir": ["capture", "second", "third"]})
    status = appliance.replay(write_pcap(appliance.folder / "more.pcap", frames[600:]))["record"]
    assert status["packets"] == sum(each["packets"] for each in status["dirs"]) == len(frames) - 600
    assert all(each["packets"] > 0 and each["packets"] % 70 == 0 for each in status["dirs"])
    assert sorted(query(appliance)[0]) == sorted(frames)
    assert query(appliance, "--from", "2023-11-14T22:13:20.06Z")[0] == frames[1200:]

    shutil.rmtree(appliance.folder / "second")
    result = run("idslbctl", "--config", appliance.path, "query", "-w", "/dev/null", "--json")
    assert json.loads(result.stdout)["packets"] == len(frames) - status["dirs"][1]["packets"]
    assert "second" in result.stderr and "is missing" in result.stderr


def test_a_reload_adds_a_folder_or_changes_nothing(make):
    rig = Rig(make, worker=[], record=RECORD)
    appliance = rig.appliance
    (appliance.folder / "file").touch()
    for folders, status in (
        (["capture", "file/below"], 2),
        (["capture", "./capture/"], 2),
        (["capture", "second"], 0),
    ):
        appliance.configure(record={"dir": folders})
        assert appliance.ctl("reload").returncode == status
        rig.send(*(flow.send() for flow in udp_flows(50)))
    assert appliance.ask("query", "-w", "/dev/null")["packets"] == 150
    assert all(each["packets"] > 0 for each in appliance.status()["record"]["dirs"])
