"""Usage, bad input, and the control socket."""

import grp
import json
import re
import socket

import pytest

from harness.appliance import CHECKOUT
from harness.frames import write_pcap
from support import as_nobody, leftovers, run

LISTENER = {"mode": "ids", "port": [{"device": "net_null0,no-rx=1"}], "suricata": {"launch": False}}


@pytest.mark.parametrize("program", ["dpdk-ids-lb", "idslbctl"])
def test_help_version_and_bad_usage(program):
    assert "--config" in run(program, "--help").stdout
    assert run(program, "--version").stdout.startswith(program + " 0.")
    for arguments in [(), ("--nonsense",), ("--config",), ("stray",)]:
        result = run(program, *arguments)
        assert result.returncode == 2 and len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("example", sorted((CHECKOUT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_check_accepts_the_examples_without_root(public_folder, example):
    (public_folder / "sensor.toml").write_bytes(
        b"\xef\xbb\xbf" + example.read_bytes().replace(b"\n", b"\r\n")
    )
    result = as_nobody(public_folder, "dpdk-ids-lb", "--config", "sensor.toml", "--check")
    assert (result.returncode, result.stderr) == (0, "") and "is valid" in result.stdout


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"mode": "tap"}, 2, 'sensor.toml:2: mode cannot be "tap"'),
        ({"port": []}, 2, "has no [[port]]"),
        ({"port": [{"device": "FE:1F.7"}]}, 2, "no network device at 0000:fe:1f.7"),
        ({"port": [{"device": "absent0"}]}, 2, "there is no interface absent0"),
        ({"port": [{"device": "net_absent0"}]}, 2, "DPDK cannot drive net_absent0"),
        ({"cores": {"rx": "900"}}, 2, "cores.rx names CPU 900"),
        ({"flows": {"capacity": 200_000_000}}, 1, "too few hugepages"),
        ({"suricata": {"launch": True, "binary": "absent"}}, 2, "set suricata.binary"),
        ({"suricata": {"launch": True, "config": "absent.yaml"}}, 2, "Set suricata.config"),
        ({"control": {"group": "absent"}}, 2, "groupadd"),
    ],
)
def test_a_failure_to_start_is_one_message_and_leaves_nothing(make, change, status, message):
    appliance = make(**LISTENER)
    appliance.configure(**change)
    result = appliance.run()
    errors = [line for line in result.stderr.splitlines() if " info: " not in line]
    assert result.returncode == status and len(errors) == 1 and message in errors[0]
    assert leftovers(appliance.name) == []


def test_hugepages_that_dpdk_has_mapped_and_not_used_count_as_free(make, tmp_path):
    # As most of a 1 GiB page is. The kernel's count is held at 80 MiB, because other tests move it.
    (count := tmp_path / "count").write_text("40\n")
    counter = "/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"
    appliance = make(**LISTENER)
    appliance.configure(flows={"capacity": 200_000_000}, dpdk={"eal_args": ["-m", "64"]})
    script = f'mount --bind "$0" {counter} && exec "$@"'
    result = run("unshare", "--mount", "sh", "-c", script, count, *appliance.command())
    assert 80 + 56 < float(re.search(r"and ([\d.]+) MiB is free", result.stderr)[1]) <= 80 + 64


def test_a_capture_must_be_readable_and_is_never_overwritten(make, tmp_path):
    (tmp_path / "text").write_text("this is no capture at all, though it is long enough")
    good = write_pcap(tmp_path / "good.pcap", [bytes(60)])
    for arguments, message in [
        ([tmp_path / "text"], "unknown file format"),
        ([tmp_path / "absent"], "No such file"),
        ([good, "--write", good], "is an input too"),
        ([tmp_path, "--write", good], "is an input too"),
    ]:
        result = make().run("--read", *arguments)
        assert result.returncode == 2 and message in result.stderr
    assert good.stat().st_size == 100


def test_only_root_and_the_group_may_use_the_control_socket(make, public_folder):
    appliance = make(**LISTENER, control={"group": grp.getgrgid(4).gr_name}).start()
    refused = as_nobody(public_folder, "idslbctl", "--name", appliance.name, "status")
    assert refused.returncode == 1 and "permission denied" in refused.stderr
    allowed = as_nobody(public_folder, "idslbctl", "--name", appliance.name, "status", "--json", group=4)
    assert json.loads(allowed.stdout)["name"] == appliance.name
    assert appliance.name in run("idslbctl", "--config", appliance.path, "status").stdout


def test_bad_requests_get_an_error_and_idle_clients_block_nobody(make, cleanup):
    appliance = make(**LISTENER).start()

    def connect():
        connection = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(f"/run/dpdk-ids-lb/{appliance.name}/control.sock")
        connection.settimeout(10)
        return connection

    for _ in range(100):
        connect().send(b'{"comm')
    for request in [
        b"",
        b"\xff\xfe",
        b"[]",
        b'{"command": 5}',
        b'{"command": "dance"}',
        b"[" * 30000,
        b" " * 70000,
    ]:
        connection = connect()
        connection.sendall(request + b"\n")
        assert json.loads(connection.recv(65536))["bad_input"] is True
    assert appliance.status()["received"] == 0
