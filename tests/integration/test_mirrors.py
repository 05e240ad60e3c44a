"""[[mirror]]: flow-consistent copies for other tools."""

import time

import pytest

from harness.appliance import SURICATA_YAML, read_eve, wait_for
from harness.frames import Conversation, address, ethernet, fragments, write_pcap
from harness.layers import ENCAPSULATIONS, vxlan_packet
from harness.nic import DRIVER, Wire
from harness.wrappers import UNWRAP_ALL, WRAPPERS
from support import ATTACK, Rig, identities, run_suricata, udp_flows


def test_two_stock_suricatas_on_a_mirror_together_match_one_that_reads_the_file(make, network, tmp_path):
    frames = [
        frame for n in range(60) for frame in Conversation(address(n + 99)).http("/attack" if n % 2 else "/")
    ]
    capture = write_pcap(tmp_path / "in.pcap", frames)
    outside = Wire(0)
    appliance = make(
        ATTACK,
        network.sensor,
        mode="ids",
        port=[{"device": outside.device}],
        dpdk=DRIVER,
        mirror=[{"devices": ["ids0", "ids1"]}],
    ).start()

    listeners = []
    for device in ("ids0", "ids1"):
        (logs := tmp_path / "listeners" / device).mkdir(parents=True)
        af_packet = f"af-packet: [{{interface: {device}, threads: 1, cluster-id: 9{device[-1]}}}]\n"
        (logs / "suricata.yaml").write_text(SURICATA_YAML.read_text() + af_packet)
        command = ["suricata", "-c", logs / "suricata.yaml", "-S", "test.rules", "-l", logs, "--af-packet"]
        command += ["--set", "unix-command.enabled=no"]
        listeners.append(appliance.start_helper([*appliance.prefix, *command]))
    wait_for(
        lambda: all("Engine started" in path.read_text() for path in appliance.folder.glob("helper*.txt")),
        "the listeners",
    )
    outside.send(frames)
    wait_for(lambda: len(read_eve(tmp_path / "listeners", "http")) == 60, "their events")
    time.sleep(0.3)
    for listener in listeners:
        listener.terminate()
        listener.wait()

    reference = run_suricata(capture, appliance.folder / "test.rules", tmp_path / "reference")
    assert identities(read_eve(tmp_path / "listeners")) == identities(reference)
    assert all(read_eve(logs, "alert") for logs in (tmp_path / "listeners").iterdir())
    appliance.stop()
    assert "ids0" not in network.run(network.sensor, "ip", "link")


def test_dpdk_ports_get_whole_flows_cut_and_filtered(make):
    wires = [Wire(number) for number in (2, 3)]
    mirror = {"devices": [wire.device for wire in wires], "filter": "udp port 5000", "snap_length": 100}
    rig = Rig(make, worker=["--bypass"], mirror=[mirror])
    expected = {}
    for number, flow in enumerate(udp_flows(40)):
        pieces = fragments(vxlan_packet(flow.packet(True, bytes(300)), True), 200, number + 1)
        frames = [flow.send(bytes(200)), flow.send(b"again"), *map(ethernet, pieces)]
        rig.send(*frames[:2])
        rig.send(*frames[2:], Conversation().send())
        expected[number] = {frame[:100] for frame in frames}
    wait_for(lambda: sum(len(wire.frames) for wire in wires) == 160, "the copies")
    places = [[frames <= set(wire.frames) for wire in wires] for frames in expected.values()]
    assert sorted(set(map(tuple, places))) == [(False, True), (True, False)]


def test_a_stalled_mirror_costs_only_its_copies_and_resumes(make):
    wire = Wire(2)
    rig = Rig(make, worker=[], mirror=[{"name": "zeek", "devices": [wire.device]}])
    frames = [flow.send() for flow in udp_flows(500)]
    wire.set_carrier(False)
    wire.describe()
    for _ in range(3):
        rig.send(*frames)
    rig.appliance.wait_until(lambda status: status["mirrors"][0]["missed"] == 1500, "the count")
    assert len(rig.inside.frames) == 1500

    wire.set_carrier(True)
    wire.describe()
    rig.send(frames[0])
    assert wire.wait_for(1) == frames[:1]
    assert rig.appliance.stderr().count('mirror "zeek" is missing packets') == 1


def test_the_address_pairs_of_a_device_that_is_down_move_and_come_back(make):
    wires = [Wire(number) for number in (2, 3, 4)]
    rig = Rig(make, worker=[], mirror=[{"devices": [wire.device for wire in wires]}])

    def places(payload):
        frames = [flow.send(payload) for flow in udp_flows(90)]
        rig.send(*frames)
        wait_for(lambda: set(frames) <= {frame for wire in wires for frame in wire.frames}, "the copies")
        return [next(n for n, wire in enumerate(wires) if frame in wire.frames) for frame in frames]

    def set_carrier(is_up, word):
        wires[0].set_carrier(is_up)
        wait_for(lambda: f" is {word}, " in rig.appliance.stderr(), "the log")

    usual = places(b"1")
    set_carrier(False, "down")
    assert set(zip(usual, places(b"2"), strict=True)) == {(0, 1), (0, 2), (1, 1), (2, 2)}
    set_carrier(True, "up")
    assert places(b"3") == usual
    assert rig.settle()["mirrors"][0]["missed"] == 0


def test_strip_takes_tunnels_and_tags_off_the_copies_alone(make):
    wires = {parts: Wire(2 + n) for n, parts in enumerate([("tunnels", "tags"), ("tunnels",), ("tags",)])}
    mirrors = [{"devices": [wire.device], "strip": parts} for parts, wire in wires.items()]
    rig = Rig(make, worker=[], mirror=mirrors, normalize=UNWRAP_ALL)
    packets = {4: Conversation().packet(False), 6: Conversation("fd00::1", "fd00::2").packet(False)}
    layers = [each for name, each in (ENCAPSULATIONS | WRAPPERS).items() if name != "ipv6-extension"]
    packet, in_vxlan = packets[4], vxlan_packet(packets[4], False)
    frames = [ethernet(in_vxlan, vlans=[5]), ethernet(packet, vlans=[5])]
    frames += [wrap(packets[version], False) for version, wrap in layers]
    for frame in frames:
        rig.send(frame)
    both, tunnels, tags = (wire.wait_for(len(frames)) for wire in wires.values())
    assert rig.inside.frames == frames
    assert both == [ethernet(packets[version]) for version in (4, 4, *(version for version, _ in layers))]
    assert tunnels[:2] == [ethernet(packet), frames[1]] and tags[:2] == [ethernet(in_vxlan), ethernet(packet)]


@pytest.mark.parametrize("include", [True, False])
def test_flows_that_a_mirror_wants_stay_out_of_the_nic(make, include):
    wire = Wire(2)
    wanted, other = udp_flows(2)
    mirror = {"devices": [wire.device], "filter": f"host {wanted.client}", "include_bypassed": include}
    rig = Rig(make, model="mlx5", worker=["--bypass"], bypass={"hardware": "auto"}, mirror=[mirror])
    rig.send(wanted.send(), other.send())
    rig.send(*[wanted.send()] * 64, *[other.send()] * 64)
    offloaded = {other.client_port} if include else {other.client_port, wanted.client_port}
    wait_for(lambda: {source for source, _ in rig.outside.describe()["rule_ports"]} == offloaded, "the rules")
    rig.appliance.stop()
    assert len(wire.frames) == (65 if include else 1)
