"""idslbctl doctor and init, on a made-up /sys and /proc of a two-socket host."""

import json
import os
import shutil

import pytest

from support import run

NIC = "sys/bus/pci/devices/0000:d8:00"
CPU = "sys/devices/system/cpu"
NODE = "sys/devices/system/node"


def healthy_host():
    """16 cores with two threads each. The NIC is on node 1, with CPUs 8-15 and 24-31."""
    files = {
        f"{CPU}/online": "0-31",
        f"{CPU}/isolated": "8-9",
        f"{NODE}/online": "0-1",
        f"{NODE}/node0/cpulist": "0-7,16-23",
        f"{NODE}/node1/cpulist": "8-15,24-31",
        f"{NODE}/node1/hugepages/hugepages-1048576kB/nr_hugepages": "4",
        "proc/mounts": "hugetlbfs /dev/hugepages hugetlbfs rw,pagesize=1024M 0 0",
        "proc/meminfo": "MemTotal: 67108864 kB\nHugetlb: 4194304 kB",
        "proc/irq/30/effective_affinity_list": "0",
        "proc/net/route": "Iface\tDestination\neno1\t00000000",
        "sys/class/net/eno1/type": "1",
    }
    for cpu in range(32):
        files[f"{CPU}/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu % 16},{cpu % 16 + 16}"
        files[f"{CPU}/cpu{cpu}/cpufreq/scaling_governor"] = "performance"
        files[f"{CPU}/cpu{cpu}/cache/index3/size"] = "36608K"
        files |= {
            f"{CPU}/cpu{cpu}/cpuidle/state3/{name}": value
            for name, value in (("latency", "92"), ("disable", "1"))
        }
    for function in "01":
        links = {
            f"{kind}_link_{name}": value
            for kind in ("current", "max")
            for name, value in (("speed", "16.0 GT/s PCIe"), ("width", "16"))
        }
        device = {
            "class": "0x020000",
            "numa_node": "1",
            "driver": "-> vfio-pci",
            "iommu_group": "-> 7",
            **links,
        }
        files |= {f"{NIC}.{function}/{name}": value for name, value in device.items()}
    return files


def build(root, changes):
    for name, value in (healthy_host() | changes).items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if value is not None:
            path.symlink_to(value[3:]) if value.startswith("-> ") else path.write_text(value + "\n")
    return root


def examine(make, root, **config):
    ports = [{"name": "a", "device": "d8:00.0", "peer": "b"}, {"name": "b", "device": "d8:00.1"}]
    appliance = make(port=ports, cores={"rx": "8-9", "workers": "10-15"})
    appliance.configure(**config)
    result = run("idslbctl", "--config", appliance.path, "doctor", "--root", root, "--json")
    findings = json.loads(result.stdout)["findings"]
    assert result.returncode == any(finding["level"] == "error" for finding in findings)
    assert all(run("sh", "-n", input=finding["remedy"]).returncode == 0 for finding in findings)
    return findings


def setting(text):
    return {"suricata": {"args": ["-S", "*.rules", "--set", text]}}


MLX5 = {
    f"{NIC}.0/driver": "-> mlx5_core",
    f"{NIC}.0/net/ens1/x": "",
    "sys/class/net/ens1/type": "1",
    "sys/class/net/ens1/speed": "100000",
}
DRIVERS = "usr/lib/x86_64-linux-gnu/dpdk/pmds-25.0"
E810 = {
    f"{NIC}.0/vendor": "0x8086",
    f"{NIC}.0/device": "0x1592",
    f"{DRIVERS}/librte_net_ice.so.25": "",
    "lib/firmware/intel/ice/ddp/ice.pkg": "",
}
CONNECTX = MLX5 | {
    f"{NIC}.0/vendor": "0x15b3",
    f"{NIC}.0/device": "0x101d",
    f"{NIC}.0/infiniband_verbs/uverbs0": "",
    f"{DRIVERS}/librte_net_mlx5.so.25": "",
}
LISTENS = {"mode": "ids"}
ON_NODE_0 = {f"{NODE}/node0/hugepages/hugepages-1048576kB/nr_hugepages": "4"}
VETH = ON_NODE_0 | {
    f"sys/class/net/veth0/{name}": value for name, value in (("type", "1"), ("flags", "0x1003"))
}


def listening_to(device):
    return LISTENS | {"port": [{"device": device}], "cores": {"rx": "2", "workers": "3-7"}}


ON_VETH = listening_to("veth0")
MANA = {
    f"{NIC}.0/vendor": "0x1414",
    f"{NIC}.0/device": "0x00ba",
    f"{NIC}.0/driver": "-> mana",
    f"{DRIVERS}/librte_net_mana.so.25": "",
}
VMBUS_ID = "000d3a6e-4548-000d-3a6e-4548000d3a6e"
NETVSC = ON_NODE_0 | {
    f"{CPU}/isolated": "2",
    f"sys/bus/vmbus/devices/{VMBUS_ID}/driver": "-> hv_netvsc",
    f"{DRIVERS}/librte_net_netvsc.so.25": "",
}
FAULTS = [
    ("driver", E810 | {f"{DRIVERS}/librte_net_ice.so.25": None}, {}, "install librte-net-ice25"),
    ("driver", {f"{NIC}.0/vendor": "0x14e4", f"{NIC}.0/device": "0x1750"}, {}, "install librte-net-bnxt25"),
    ("driver", {f"{NIC}.0/vendor": "0x8086", f"{NIC}.0/device": "0x1572"}, {}, "install librte-net-i40e25"),
    ("firmware", E810 | {"lib/firmware/intel/ice/ddp/ice.pkg": None}, {}, "firmware-intel-misc"),
    ("driver", CONNECTX | {f"{NIC}.0/driver": "-> vfio-pci"}, LISTENS, "--bind mlx5_core"),
    (
        "driver",
        {name: value for name, value in CONNECTX.items() if "verbs" not in name},
        LISTENS,
        "ib_uverbs",
    ),
    ("firmware", CONNECTX | {f"{NIC}.0/class": "0x020700"}, LISTENS, "LINK_TYPE_P1=ETH"),
    (
        "card",
        E810
        | {
            f"{NIC}.0/device": "0x1572",
            f"{DRIVERS}/librte_net_i40e.so": "",
            f"{NIC}.2/class": "0x020000",
            f"{NIC}.2/net/eno3/x": "",
        },
        {},
        "vfio-pci 0000:d8:00.2",
    ),
    ("ipv6", CONNECTX | {"proc/sys/net/ipv6/conf/ens1/disable_ipv6": "0"}, LISTENS, "ens1/disable_ipv6=1"),
    (
        "hugepages",
        {"proc/mounts": "hugetlbfs /dev/hugepages hugetlbfs rw,pagesize=2M 0 0"},
        {},
        "pagesize=1G",
    ),
    ("hugepages", {"proc/mounts": "nodev /srv/huge hugetlbfs rw,pagesize=1024M 0 0"}, {}, "ReadWritePaths"),
    ("hugepages", {f"{NODE}/node1/hugepages/hugepages-1048576kB/nr_hugepages": "0"}, {}, "node1/hugepages"),
    ("hugepages", {f"{NODE}/node1/hugepages/hugepages-1048576kB/free_hugepages": "0"}, {}, "echo 5 >"),
    (
        "iommu",
        {f"{NIC}.0/iommu_group": None, "proc/cpuinfo": "flags\t: fpu hypervisor"},
        {},
        "--noiommu-mode",
    ),
    ("ipv6", VETH | {"proc/sys/net/ipv6/conf/veth0/disable_ipv6": "0"}, ON_VETH, "veth0/disable_ipv6=1"),
    (
        "driver",
        ON_NODE_0 | {f"{DRIVERS}/librte_net_null.so.25": ""},
        listening_to("net_memif0"),
        "librte-net-",
    ),
    *(
        (
            "driver",
            {f"{NIC}.0/vendor": vendor, f"{NIC}.0/device": device},
            {},
            f"install librte-net-{package}",
        )
        for vendor, device, package in [
            ("0x1d0f", "0xec20", "ena25"),
            ("0x1ae0", "0x0042", "gve25"),
            ("0x1af4", "0x1041", "virtio25"),
            ("0x15ad", "0x07b0", "vmxnet3-25"),
        ]
    ),
    ("driver", MANA, {}, "modprobe -a mana_ib"),
    ("device", {f"{CPU}/isolated": "2"}, listening_to(VMBUS_ID), "lists the ids"),
    ("driver", NETVSC, listening_to(VMBUS_ID), f"set-override {VMBUS_ID} uio_hv_generic"),
    ("hugepages", {"proc/mounts": ""}, {}, "mount -t hugetlbfs"),
    ("device", {f"{NIC}.1/class": "0x010000"}, {}, "idslbctl init"),
    ("driver", {f"{NIC}.0/driver": "-> ice"}, {}, "--bind vfio-pci 0000:d8:00.0"),
    ("iommu", {f"{NIC}.0/iommu_group": None}, {}, "intel_iommu=on"),
    ("pcie", {f"{NIC}.0/current_link_width": "8"}, {}, "lspci"),
    ("pcie", MLX5 | {f"{NIC}.0/{kind}_link_width": "4" for kind in ("current", "max")}, {}, "lspci"),
    (
        "numa",
        {f"{CPU}/isolated": "2", f"{NODE}/node0/hugepages/hugepages-1048576kB/nr_hugepages": "1"},
        {"cores": {"rx": "2"}},
        "8-15,24-31",
    ),
    ("cores", {}, {"cores": {"rx": "64"}}, "[cores]"),
    ("isolation", {f"{CPU}/isolated": "8"}, {}, "isolcpus=8-9"),
    ("siblings", {}, {"cores": {"workers": "10-15,24"}}, "without them"),
    ("interrupts", {"proc/irq/30/effective_affinity_list": "9"}, {}, "smp_affinity_list"),
    ("governor", {f"{CPU}/cpu12/cpufreq/scaling_governor": "powersave"}, {}, "cpupower -c 12 frequency-set"),
    ("c-states", {f"{CPU}/cpu8/cpuidle/state3/disable": "0"}, {}, "cpupower -c 8 idle-set"),
    ("rings", {f"{CPU}/cpu8/cache/index3/size": "16384K"}, {}, "rx_descriptors = 2048"),
    ("memory", {}, setting("flow.memcap=32GiB"), "memcap"),
    ("suricata.yaml", {}, setting("threading.set-cpu-affinity=yes"), "set-cpu-affinity: no"),
    ("suricata.yaml", {}, setting("decoder.vxlan.ports=8472"), "vxlan_ports = [8472]"),
    (
        "suricata.yaml",
        {},
        {
            "suricata": {
                "args": ["-S", "*.rules", "--set", "outputs.0=lua", "--set", "outputs.0.lua.enabled=yes"]
            }
        },
        "turn the lua output off",
    ),
    ("suricata", {}, {"suricata": {"config": "/absent.yaml"}}, "--dump-config"),
    ("suricata", {}, {"suricata": {"binary": "surricata"}}, "suricata.binary"),
    ("rules", {}, {"suricata": {"args": ["-S", "absent.rules"]}}, "suricata.args"),
    (
        "rules",
        {},
        {
            "suricata": {
                "config": "/etc/suricata/suricata.yaml",
                "args": ["--set", "default-rule-path=/Absent"],
            }
        },
        "suricata-update",
    ),
]


def test_a_healthy_host_has_no_findings_and_is_left_as_it_was(make, tmp_path):
    root = build(tmp_path / "root", {})
    before = {path: path.lstat().st_mtime_ns for path in root.rglob("*")}
    assert examine(make, root) == []
    assert {path: path.lstat().st_mtime_ns for path in root.rglob("*")} == before


@pytest.mark.parametrize(("check", "changes", "config", "remedy"), FAULTS)
def test_each_fault_is_found_alone_and_has_a_remedy(make, tmp_path, check, changes, config, remedy):
    (finding,) = examine(make, build(tmp_path / "root", changes), **config)
    assert (finding["check"], remedy in finding["remedy"]) == (check, True), finding


SMALL_VM = {
    f"{CPU}/online": "0-1",
    f"{CPU}/isolated": "",
    f"{NODE}/online": "0",
    f"{NODE}/node0/cpulist": "0-1",
    f"{CPU}/cpu0/topology/thread_siblings_list": "0-1",
    f"{CPU}/cpu1/topology/thread_siblings_list": "0-1",
    f"{NIC}.0/numa_node": "0",
}


@pytest.mark.parametrize(
    ("changes", "config"),
    [
        (VETH | {"proc/irq/30/effective_affinity_list": "2"}, ON_VETH),
        (VETH | SMALL_VM, ON_VETH | {"cores": {"rx": "0", "workers": "1"}}),
        (ON_NODE_0 | SMALL_VM, listening_to("d8:00.0") | {"cores": {"rx": "0", "workers": "1"}}),
        (
            VETH | {"proc/sys/net/ipv6/conf/veth0/disable_ipv6": "0", "proc/net/route": "veth0\t00000000"},
            ON_VETH,
        ),
        (ON_NODE_0 | {f"{DRIVERS}/librte_net_memif.so.25": ""}, listening_to("net_memif0")),
    ],
    ids=["veth", "small VM on a veth", "small VM on a NIC", "the host's own interface", "vdev"],
)
def test_no_advice_is_given_that_the_host_cannot_use(make, tmp_path, changes, config):
    assert examine(make, build(tmp_path / "root", changes), **config) == []


PAIR = [{"device": "outside", "peer": "inside"}, {"device": "inside"}]
# What is done to the host, what is changed in the config, and a word of the problem.
REFUSALS = {
    "bridge": (
        "link add lan type bridge; link set outside master lan; link set inside master lan",
        {},
        "bridge lan",
    ),
    "address": ("address add 192.0.2.1/24 dev inside", {}, "192.0.2.1"),
    "unlike MTUs": ("link set inside mtu 9000", {}, "MTU is 9000"),
    "tun inline": (
        "tuntap add tun0 mode tun",
        {"port": [PAIR[0], {"name": "inside", "device": "tun0"}]},
        "tun0",
    ),
    "tun under AF_XDP": (
        "tuntap add tun0 mode tun",
        LISTENS | {"port": [{"device": "net_af_xdp0,iface=tun0"}]},
        "tun0",
    ),
    "absent under AF_XDP": ("", LISTENS | {"port": [{"device": "net_af_xdp0,iface=absent"}]}, "absent"),
    "no port": ("", {"port": []}, "[[port]]"),
    "list": ("", {"rule": [{"action": "block", "addresses_file": "absent.txt"}]}, "absent.txt"),
    "group": ("", {"control": {"group": "no-such-group"}}, "no-such-group"),
    "user": ("", {"suricata": {"user": "no-such-user"}}, "no-such-user"),
    "plugin": ("", {"suricata": {"plugin": "absent.so"}}, "absent.so"),
    "event log": ("", {"log": {"events": "absent/events.json"}}, "events.json"),
    "metrics": ("link set lo up", {"metrics": {"listen": "192.0.2.9:9464"}}, "192.0.2.9"),
}


def errors_on_this_host(appliance):
    result = run(*appliance.prefix, "idslbctl", "--config", appliance.path, "doctor", "--json")
    findings = json.loads(result.stdout)["findings"]
    # Other tests hold hugepages at the same time.
    return [each["problem"] for each in findings if each["level"] == "error" and each["check"] != "hugepages"]


@pytest.mark.parametrize("case", REFUSALS)
def test_what_a_start_refuses_is_an_error(make, network, case):
    commands, config, word = REFUSALS[case]
    for words in filter(None, commands.split(";")):
        network.run(network.sensor, "ip", *words.split())
    appliance = make("", network.sensor, **{"port": PAIR} | config)
    (problem,) = errors_on_this_host(appliance)
    start = appliance.run()
    assert (word in problem, start.returncode, word in start.stderr) == (True, 2, True), start.stderr


def test_an_appliance_passes_before_and_while_it_runs_and_a_second_one_does_not(make, network):
    network.run(network.sensor, "ip", "link", "set", "lo", "up")
    config = {"port": PAIR, "metrics": {"listen": "127.0.0.1:9464"}, "suricata": {"launch": False}}
    first, second = (make("", network.sensor, log={"events": "events.json"}, **config) for _ in range(2))
    assert errors_on_this_host(first) == [] and not (first.folder / "events.json").exists()
    assert errors_on_this_host(first.start()) == []
    metrics, device = errors_on_this_host(second)
    assert "port 9464" in metrics and f'"{first.name}" is inline on outside' in device


def test_an_mtu_past_the_interfaces_most_is_an_error(make, tmp_path, network, monkeypatch):
    """No virtual interface has so low a limit, so `ip` is made up."""
    appliance = make("", network.sensor, mode="ids", port=[{"device": "outside", "mtu": 9000}])
    appliance.prefix[0] = shutil.which("ip")
    assert errors_on_this_host(appliance) == []
    (ip := tmp_path / "ip").write_text("""#!/bin/sh\necho '[{"max_mtu": 1500}]'\n""")
    ip.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert errors_on_this_host(appliance) == [
        'the mtu of port "outside" is 9000, but outside takes up to 1500'
    ]


@pytest.mark.parametrize("launch", [True, False])
def test_check_needs_the_yaml_only_where_suricata_is_launched(make, launch):
    result = make(port=PAIR, suricata={"config": "absent.yaml", "launch": launch}).run("--check")
    assert (result.returncode, "absent.yaml" in result.stderr) == (2 * launch, launch)


def test_offloads_and_pause_frames_are_read_with_ethtool(make, tmp_path, monkeypatch):
    (ethtool := tmp_path / "ethtool").write_text(
        "#!/bin/sh\nprintf 'generic-receive-offload: on\\nRX:\\t\\ton\\n'\n"
    )
    ethtool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    remedies = [finding["remedy"] for finding in examine(make, build(tmp_path / "root", MLX5))]
    assert remedies == ["ethtool -K ens1 gro off lro off", "ethtool -A ens1 autoneg off rx off tx off"]


@pytest.mark.parametrize(
    ("script", "remedies"),
    [
        ('echo "$4  True(1)"', ["mstconfig -d 0000:d8:00.0 set KEEP_ETH_LINK_UP_P1=0"]),
        ('echo "$4  False(0)"', []),
        ("exit 1", ["apt-get install mstflint"]),
    ],
)
def test_whether_a_connectx_keeps_its_link_up_is_read_with_mstconfig(
    make, tmp_path, monkeypatch, script, remedies
):
    (mstconfig := tmp_path / "mstconfig").write_text(f"#!/bin/sh\n{script}\n")
    mstconfig.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    findings = examine(make, build(tmp_path / "root", CONNECTX))
    assert [finding["remedy"].partition("  #")[0] for finding in findings] == remedies


@pytest.mark.parametrize("made_up", [True, False])
def test_init_lists_the_ports_and_prints_a_valid_config(tmp_path, made_up):
    text = run(
        "idslbctl", "init", *(["--root", build(tmp_path / "root", {})] if made_up else []), check=True
    ).stdout
    (tmp_path / "sensor.toml").write_text(text)
    run("dpdk-ids-lb", "--config", tmp_path / "sensor.toml", "--check", check=True)
    assert not made_up or ('\ndevice = "0000:d8:00.0"' in text and "own traffic" in text)


@pytest.mark.parametrize(
    "interface", [{f"{NIC}.0/virtio2/net/eno1/x": ""}, {}], ids=["routed", "out of sight"]
)
def test_init_never_chooses_a_port_that_is_in_use(tmp_path, interface):
    changes = {f"{NIC}.0/driver": "-> virtio-pci", f"{NIC}.1/class": "0x010000", **interface}
    report = json.loads(run("idslbctl", "init", "--json", "--root", build(tmp_path, changes)).stdout)
    assert '\ndevice = "spare0"' in report["config"] and len(report["ports"]) == 2 - len(interface)
