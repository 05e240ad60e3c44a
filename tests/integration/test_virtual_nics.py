"""The drivers of clouds and virtual machines, on models of what their source says. No cloud was used."""

import shlex

import pytest

from harness.frames import SYN, TCP, UDP, Conversation, address, ethernet
from harness.nic import DRIVER, Wire
from harness.web_server import content
from support import Rig, run

OWN_MACS = bytes.fromhex("02000000eeee 020000000001")
VMBUS_ID = "000d3a6e-4548-000d-3a6e-4548000d3a6e"
CROSSING = "will cross between RX cores"


def to_the_port(packet, _reply):
    return ethernet(packet, macs=OWN_MACS)


def first_packets():
    return [
        Conversation(address(n, version), address(9000, version), 2000 + n, 80, protocol, to_the_port).send(
            flags=SYN
        )
        for n in range(20)
        for version in (4, 6)
        for protocol in (TCP, UDP)
    ]


def full_frame(mtu):
    return Conversation(protocol=UDP, wrap=to_the_port).send(content(mtu - 28))


@pytest.mark.parametrize(
    ("model", "fault", "mtu"),
    [
        ("ena", "none", 9216),
        ("gve", "none", 8896),
        ("gve", "no_jumbo", 1460),
        ("mana", "none", 9000),
        ("mana", "no_jumbo", 1500),
        ("virtio", "none", 1500),
        ("vmxnet3", "none", 9000),
    ],
)
def test_each_starts_with_the_defaults_and_its_longest_frame_is_inspected(make, model, fault, mtu):
    # Four pools of the usual size, with jumbo buffers, would take nearly all the hugepages of a test run.
    small_pool = DRIVER | {"mempool_size": 4096}
    rig = Rig(make, model=model, worker=[], nic={"fault": fault}, ports={}, dpdk=small_pool)
    status = rig.send(frame := full_frame(mtu))
    assert [seen.frame for seen in rig.seen()] == rig.inside.frames == [frame]
    assert (status["ports"][0]["driver"], status["ports"][0]["mtu"]) == (f"net_{model}", mtu)
    assert rig.outside.describe()["rx_offloads"] == 0
    assert ("has no promiscuous mode" in rig.appliance.stderr()) == (model != "vmxnet3")


@pytest.mark.parametrize(
    ("model", "fault", "crosses"),
    [
        ("ena", "none", True),
        ("gve", "none", False),
        ("mana", "none", False),
        ("vmxnet3", "first_version", False),
        ("vmxnet3", "none", True),
    ],
)
def test_packets_reach_the_core_that_owns_them_or_the_log_says_why_not(make, model, fault, crosses):
    rig = Rig(make, model=model, worker=[], nic={"fault": fault}, mode="ids", cores={"rx": "0,1"})
    status = rig.send(*(frames := first_packets()))
    assert (status["ports"][0]["rx_queues"], status["outcomes"]["inspected_pass"]) == (2, len(frames))
    assert (status["events"]["handed_over"] > 0, CROSSING in rig.appliance.stderr()) == (crosses, crosses)


@pytest.mark.parametrize(("model", "queues"), [("mana", (2, 2)), ("vmxnet3", (2, 3)), ("virtio", (1, 3))])
def test_a_port_gets_no_more_queues_than_its_driver_takes(make, model, queues):
    rig = Rig(make, model=model, worker=[], cores={"rx": "0,1,1"})
    port = rig.send(*(frames := first_packets()))["ports"][0]
    assert (port["rx_queues"], port["tx_queues"]) == queues
    assert sorted(rig.inside.frames) == sorted(frames)
    assert f"has {queues[0]} RX queues for 3 RX cores" in rig.appliance.stderr()


@pytest.mark.parametrize("model", ["gve", "mana"])
def test_a_refused_key_is_logged_and_traffic_still_flows(make, model):
    rig = Rig(make, model=model, worker=[], nic={"fail": "rss_hash_update"}, cores={"rx": "0,1"})
    rig.send(*(frames := first_packets()))
    assert sorted(rig.inside.frames) == sorted(frames)
    assert "keeps its own RSS key" in rig.appliance.stderr()


def test_descriptors_are_rounded_and_the_pool_has_room_for_both_rings_of_vmxnet3(make):
    sizes = {}
    for model in ("ena", "vmxnet3"):
        rig = Rig(make, model=model, worker=False, mode="ids", ports={"mtu": 1500, "rx_descriptors": 1000})
        assert rig.outside.describe()["rx_descriptors"] == 1024
        sizes[model] = rig.appliance.stop()["mempools"][0]["size"]
    assert sizes["vmxnet3"] - sizes["ena"] == 2 * 1024


def test_a_promiscuous_mode_that_the_config_asks_for_must_exist(make):
    wire = Wire(0, "ena")
    port = {"device": wire.device, "mtu": 1500, "promiscuous": True}
    result = make(mode="ids", port=[port], dpdk=DRIVER, suricata={"launch": False}).run()
    assert (result.returncode, "Remove promiscuous = true" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("devices", "status", "message"),
    [([], 2, f"no VMBus device {VMBUS_ID}"), ([VMBUS_ID], 1, f"set-override {VMBUS_ID} uio_hv_generic")],
)
def test_a_netvsc_device_is_named_by_its_vmbus_id(make, tmp_path, devices, status, message):
    (tmp_path / "bus").mkdir()
    for device in devices:
        (tmp_path / "bus/vmbus/devices" / device).mkdir(parents=True)
    command = shlex.join(map(str, make(mode="ids", port=[{"device": VMBUS_ID.upper()}]).command()))
    result = run("unshare", "-m", "sh", "-c", f"mount --bind {tmp_path}/bus /sys/bus && {command}")
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr
