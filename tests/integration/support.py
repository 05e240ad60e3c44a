"""Helpers that several test files share."""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import urllib.request
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from harness.appliance import BUILD, SURICATA_YAML, read_eve, wait_for
from harness.compare import assert_same_events
from harness.frames import UDP, Conversation, address, read_pcap
from harness.nic import DRIVER, Wire, pair, read_worker_log
from harness.web_server import content

ATTACK = 'drop http any any -> any any (msg:"attack"; http.uri; content:"/attack"; sid:1;)\n'
DNS_ATTACK = 'drop dns any any -> any any (msg:"bad name"; dns.query; content:"attack"; sid:2;)\n'
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run(*command, timeout=60, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(port, path):
    try:
        return DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=3).read().decode()
    except OSError:
        return ""


def as_nobody(folder, program, *arguments, group="nogroup"):
    return run(
        shutil.copy(shutil.which(program), folder),
        *arguments,
        user="nobody",
        group=group,
        extra_groups=[],
        cwd=folder,
    )


def nonzero(counts):
    return {name: count for name, count in counts.items() if count}


def uninspected(status):
    """The packets that passed and that were dropped for want of a worker, which the first few may have.

    On a busy machine any worker can fall behind, and real senders are then rightly slowed.
    """
    dropped = status["outcomes"]["missed_drop"] - status["causes"]["missed_drop"].get("slowed", 0)
    return status["outcomes"]["missed"], dropped


def holds(appliance, condition, wanted=True):
    return appliance.wait_until(lambda status: status["conditions"][condition] == wanted, condition)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def leftovers(name):
    patterns = {
        "/dev/hugepages": f"idslb-{name}map_*",
        "/run/dpdk": f"idslb-{name}",
        "/run/dpdk-ids-lb": name,
    }
    return [path for folder, pattern in patterns.items() for path in Path(folder).glob(pattern)]


def udp_flows(count, first=0, **options):
    return [
        Conversation(address(n), address(70000), 1024 + n % 1000, 5000, UDP, **options)
        for n in range(first, first + count)
    ]


def offer(rig, frames, wire=None):
    """Waits until the frames are received, but not for their outcomes."""
    expected = rig.appliance.status()["received"] + len(frames)
    (wire or rig.outside).send(frames)
    return rig.appliance.wait_until(lambda status: status["received"] == expected, "the frames")


def split_attack(flow):
    """Only a Suricata that sees the whole connection finds this."""
    return [
        *flow.handshake(),
        flow.send(b"GET /att"),
        flow.reply(),
        flow.send(b"ack HTTP/1.1\r\n\r\n"),
        flow.reply(),
    ]


def conversations(count, version, wrap):
    return [
        Conversation(address(n, version), address(9000, version), 2000 + n, wrap=wrap) for n in range(count)
    ]


def frames_in(path, *expression):
    """As tcpdump reads them."""
    with tempfile.NamedTemporaryFile() as copy:
        subprocess.run(
            ["tcpdump", "-r", path, "-w", "-", *expression],
            stdout=copy,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        return read_pcap(Path(copy.name))


def query(appliance, *arguments, event=None):
    out = appliance.folder / "found.pcapng"
    result = run(
        "idslbctl", "--config", appliance.path, "query", *arguments, "-w", out, "--json", input=event
    )
    assert result.returncode == 0, result.stderr
    return frames_in(out), json.loads(result.stdout)


def explain(capture, *options):
    result = run("idslbctl", "explain", capture, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def edge_mix(path, flows):
    run("idslb-replay", "--traffic", "edge", "--flows", str(flows), "--loops", "1", "-w", path, check=True)
    return path


def start_downloads(network, folder, seconds, count=6):
    """Returns a function that waits for them, and says of each whether it came whole."""
    files = [folder / f"download-{number}" for number in range(count)]
    curls = [network.start_curl(f"/bytes/300000/{seconds}", "-o", file, timeout=90) for file in files]
    wait_for(lambda: all(file.exists() for file in files), "the downloads to start")
    return lambda: [
        curl.wait() == 0 and file.read_bytes() == content(300000)
        for curl, file in zip(curls, files, strict=True)
    ]


def suricata_by_hand(appliance, logs):
    """The command line for an instance that the appliance does not start."""
    command = ["suricata", "-c", SURICATA_YAML, "-S", "test.rules", "-l", logs]
    command += ["--set", "unix-command.enabled=no", "--set", f"plugins.idslb={BUILD}/idslb-suricata.so"]
    return [*command, "--capture-plugin", "idslb", "--capture-plugin-args", f"name={appliance.name}"]


def run_suricata(capture, rules, logs, *options, yaml=SURICATA_YAML):
    """The reference: stock Suricata, reading the file itself."""
    logs.mkdir()
    command = ["suricata", "-c", yaml, "-r", capture, "-S", rules, "--runmode", "single", "-l", logs]
    result = subprocess.run(
        [*command, "--set", "unix-command.enabled=no", *options], capture_output=True, timeout=600
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return read_eve(logs)


def compare_with_stock(make, capture, rules, mode, options, yaml=SURICATA_YAML, files=()):
    """Returns the lane's counters, and stock Suricata's events. `files` are patterns of further logs."""
    appliance = make(rules, mode=mode, suricata={"config": yaml, "args": ["-S", "test.rules", *options]})
    folder = appliance.folder
    ips = ["--simulate-ips"] if mode == "ips" else []
    stock = run_suricata(capture, folder / "test.rules", folder / "stock", *options, *ips, yaml=yaml)
    lane = appliance.replay(capture)["fast_lane"]
    assert_same_events(appliance.events(), stock)
    for pattern in files:
        (ours,), (theirs,) = (appliance.logs / "0").glob(pattern), (folder / "stock").glob(pattern)
        assert theirs.stat().st_size > 0
        # The flows that are open at the end are logged in no fixed order.
        is_same = Counter(ours.read_bytes().splitlines()) == Counter(theirs.read_bytes().splitlines())
        assert is_same, pattern

    shutil.rmtree(appliance.logs)
    appliance.configure(suricata={"fast_lane": "verify"})
    verified = appliance.replay(capture)["fast_lane"]
    assert verified["mismatches"] == 0, (appliance.logs / "0/console.log").read_text()
    assert_same_events(appliance.events(), stock)
    for counter in ("packets", "short_packets"):
        assert verified[counter] == pytest.approx(lane[counter], rel=0.02)
    return lane, stock


def identities(events):
    """What of each event does not depend on how the packets arrived."""

    def identity(event):
        flow, file, alert = (event.get(key, {}) for key in ("flow", "fileinfo", "alert"))
        detail = {
            "alert": (alert.get("signature_id"), alert.get("action")),
            "flow": (event.get("app_proto"), flow.get("pkts_toserver"), flow.get("pkts_toclient")),
            "fileinfo": (file.get("filename"), file.get("size")),
        }
        ends = (
            event.get(key) for key in ("event_type", "proto", "src_ip", "src_port", "dest_ip", "dest_port")
        )
        return (*ends, tuple(event.get("vlan", ())), detail.get(event["event_type"]))

    return Counter(identity(event) for event in events if event["event_type"] not in ("stats", "engine"))


def yaml_with(folder, text):
    """The tests' small suricata.yaml, in which the keys of `text` replace its own."""
    (path := folder / "changed.yaml").write_text(f"{SURICATA_YAML.read_text()}{text}\n")
    return path


def suricata_settings(*settings):
    return {"args": ["-S", "test.rules", *(word for setting in settings for word in ("--set", setting))]}


def suricatasc(path, command):
    return json.loads(run("suricatasc", "-c", command, path).stdout)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def names_in(state):
    return sorted(base64.b64decode(line).decode() for line in state.read_text().split())


def read_lines_of_json(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def small_disk(folder, cleanup):
    (disk := folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
    cleanup.callback(subprocess.run, ["umount", "--lazy", disk])
    return disk


def fill(disk):
    assert run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k").returncode == 1
    return disk / "filler"


def open_for_a_reader(pipe):
    with contextlib.suppress(OSError):
        return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")
    return None


@contextlib.contextmanager
def held_at_its_rules(appliance, rules, start_loading):
    """The first process to load `rules` reads them, and waits for their end until the block is over."""
    (pipe := appliance.folder / "test.rules").unlink()
    os.mkfifo(pipe)
    start_loading()
    with wait_for(lambda: open_for_a_reader(pipe), "a process to load its rules") as writer:
        pipe.unlink()
        pipe.write_text(rules)
        writer.write(rules)
        writer.flush()
        yield


class Rig:
    """An appliance on two emulated NICs. With `worker`, a recording plain-worker replaces Suricata."""

    def __init__(self, make, rules="", model="none", worker=None, nic=None, ports=None, **config):
        self.outside, self.inside = (Wire(number, model, **(nic or {})) for number in range(2))
        self.appliance = make(
            rules,
            port=[
                port | ({"mtu": 1500} if ports is None else ports) for port in pair(self.outside, self.inside)
            ],
            dpdk=DRIVER,
            suricata={"launch": worker is None},
        )
        self.appliance.configure(**config)
        self.appliance.start()
        self.log = self.appliance.folder / "seen"
        if worker not in (None, False):
            self.worker = self.appliance.start_plain_worker("--log", self.log, *worker)

    def seen(self):
        return read_worker_log(self.log)

    def threads_by(self, key):
        threads = defaultdict(set)
        for seen in self.seen():
            threads[key(seen.frame)].add(seen.thread)
        return threads

    def settle(self):
        """Waits until all that was sent has its outcome, and has reached the far wire."""
        wires = (self.outside, self.inside)
        wait_for(lambda: all(wire.describe()["waiting"] == 0 for wire in wires), "the RX queues")
        status = self.appliance.settled(0)
        for wire in wires:
            wire.describe()
        return status

    def send(self, *frames):
        self.outside.send(frames)
        return self.settle()

    def reply(self, *frames):
        self.inside.send(frames)
        return self.settle()

    def connect(self, conversation):
        syn, syn_ack, ack = conversation.handshake()
        self.send(syn)
        self.reply(syn_ack)
        return self.send(ack)
