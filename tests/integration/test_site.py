"""What stands around a running Suricata: its logs, datasets, socket and yaml."""

import base64
import contextlib
import hashlib
import json
import os
import re
import shutil
import signal
import socket
from collections import Counter
from pathlib import Path

import pytest
import tomllib

from harness.appliance import read_eve, wait_for
from harness.frames import Conversation, address, read_pcap, write_pcap
from harness.network import CLIENT
from harness.web_server import content
from support import ATTACK, Rig, read_lines_of_json, run, start_downloads, udp_flows, yaml_with

TUNED = """%YAML 1.1
---
include: [outputs.yaml, capture.yaml]
default-log-dir: {site}/log
default-rule-path: {site}
rule-files: [site.rules]
pid-file: {site}/suricata.pid
unix-command: {{enabled: yes, filename: {site}/command.socket}}
stats: {{enabled: no}}
stream: {{prealloc-sessions: 64}}
flow: {{hash-size: 16384, prealloc: 128}}
app-layer: {{protocols: {{http: {{libhtp: {{default-config: {{response-body-limit: 0}}}}}}}}}}
datasets:
  seen: {{type: string, state: {site}/seen.lst}}
  bad: {{type: string, state: {site}/bad.lst}}
"""
OUTPUTS = """%YAML 1.1
---
outputs:
  - eve-log:
      enabled: yes
      filename: {site}/eve/eve.json
      append: no
      buffer-size: 4096
      types: [alert, http, files]
  - file-store: {{version: 2, enabled: yes, dir: {site}/store, force-filestore: yes, stream-depth: 0}}
  - pcap-log: {{enabled: yes, dir: {site}/pcaps, filename: log.pcap, limit: 4 MiB, max-files: 4}}
"""
CAPTURE = """%YAML 1.1
---
af-packet:
  - {interface: outside, copy-iface: inside, cluster-id: 1}
  - {interface: inside, copy-iface: outside, cluster-id: 2}
  - {interface: default, copy-mode: ips, threads: 1}
"""
SITE_RULES = """alert http any any -> any any (http.user_agent; dataset:set,seen; sid:1;)
drop http any any -> any any (http.user_agent; dataset:isset,bad; sid:2;)
"""
LOGROTATE = "{eve} {{\n su root root\n rotate 3\n create\n}}\n"


def suricatasc(path, command):
    return json.loads(run("suricatasc", "-c", command, path).stdout)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def names_in(state):
    return sorted(base64.b64decode(line).decode() for line in state.read_text().split())


def pids_of(appliance):
    return [each["pid"] for each in appliance.wait_for_workers()["instances"]]


@pytest.mark.sanitized
def test_a_tuned_site_moves_over_and_keeps_its_logs_and_state(make, network, tmp_path):
    (site := tmp_path / "site").mkdir()
    for folder in ("log", "eve", "pcaps"):
        (site / folder).mkdir()
    files = {"suricata.yaml": TUNED.format(site=site), "outputs.yaml": OUTPUTS.format(site=site)}
    for name, text in (files | {"capture.yaml": CAPTURE, "site.rules": SITE_RULES}).items():
        (site / name).write_text(text)
    eve, command_socket = site / "eve/eve.json", site / "command.socket"
    (site / "logrotate").write_text(LOGROTATE.format(eve=eve))

    result = run("idslbctl", "init", "--from", site / "suricata.yaml")
    assert re.search("(?s)Not carried over.*ReadWritePaths.*cluster-id.*pid-file", result.stdout), (
        result.stderr
    )
    config = tomllib.loads(result.stdout)
    assert (config["mode"], config["suricata"]["threads"]) == ("ips", 2)
    network.serve()
    appliance = make("", network.sensor)
    del appliance.config["suricata"]
    appliance.configure(**config)
    appliance.configure(suricata={"instances": 2, "threads": 1}, balance={"key": "five-tuple"})
    appliance.start()

    agents, sizes = [], []

    def browse():
        curls = []
        for _ in range(16):
            agents.append(f"agent-{len(agents)}")
            sizes.append(50_000 + len(sizes))
            curls.append(network.start_curl(f"/bytes/{sizes[-1]}/0.2", "-A", agents[-1]))
        assert [curl.communicate()[0] for curl in curls] == list(map(content, sizes[-16:]))

    def logged(kind):
        logs = [path for path in (eve.with_suffix(".json.1"), eve) if path.exists()]
        return [event for log in logs for event in read_lines_of_json(log) if event["event_type"] == kind]

    def stops_the_indicator():
        curls = [network.start_curl("/index", "-A", "evil", timeout=1) for _ in range(8)]
        return all(curl.wait() != 0 for curl in curls)

    browse()
    assert suricatasc(command_socket, f"dataset-add bad string {encoded('evil')}")["return"] == "OK"
    appliance.ask("block", "host 192.0.2.7", "--for", "24h")
    for _ in range(3):
        download = start_downloads(network, tmp_path, 1, 1)
        appliance.ask("restart-workers", "--drain", "5s")
        assert download() == [True]
        (tmp_path / "download-0").unlink()
        browse()

    # What a process has yet to log dies with it, here as anywhere.
    wait_for(lambda: len(logged("fileinfo")) == len(agents) + 3, "the records")
    wait_for(lambda: sum(map(len, journal_lines(appliance))) >= len(agents) + 2, "the journals")
    crashed = pids_of(appliance)[0]
    os.kill(crashed, signal.SIGKILL)
    wait_for(lambda: crashed not in pids_of(appliance), "another process")
    browse()
    wait_for(lambda: len(logged("fileinfo")) == len(agents) + 3, "the records")
    assert run("logrotate", "-f", "-s", site / "rotation", site / "logrotate").returncode == 0
    browse()
    assert network.curl("/index", "-A", agents[0]) == b"hello\n"
    assert stops_the_indicator()
    appliance.stop()

    assert read_lines_of_json(eve), "nothing was written after the rotation"
    requests = Counter(event["http"]["http_user_agent"] for event in logged("http"))
    assert [requests[agent] for agent in agents] == [2] + [1] * (len(agents) - 1)
    alerts = [event for event in logged("alert") if event["alert"]["signature_id"] == 1]
    first_sights = Counter(event["http"]["http_user_agent"] for event in alerts)
    assert [first_sights[agent] for agent in agents] == [1] * len(agents)
    assert {(event["in_port"], event["src_ip"]) for event in alerts} == {("outside", CLIENT[4])}
    assert {Path(event["capture_file"]).parent for event in alerts} == {site / "pcaps"}
    for size in sizes:
        digest = hashlib.sha256(content(size)).hexdigest()
        assert (site / "store" / digest[:2] / digest).read_bytes() == content(size)
    captures = list((site / "pcaps").iterdir())
    assert len(captures) == 4
    assert [path.name for path in (site / "log").iterdir()] == ["console"]
    assert set(names_in(site / "seen.lst")) >= set(agents)
    assert not command_socket.exists()

    appliance.start()
    assert stops_the_indicator()
    assert [order["filter"] for order in appliance.ask("orders")["orders"]] == ["host 192.0.2.7"]
    assert suricatasc(command_socket, f"dataset-lookup seen string {encoded(agents[-1])}")["return"] == "OK"
    appliance.stop()
    assert names_in(site / "bad.lst") == ["evil"]


def journal_lines(appliance):
    return [
        set(path.read_text().split())
        for path in Path(f"/run/dpdk-ids-lb/{appliance.name}/datasets").iterdir()
    ]


def test_without_shared_logs_folders_stay_in_the_instances_own(make, tmp_path):
    yaml = yaml_with(
        tmp_path, OUTPUTS.format(site="/absent").partition("---\n")[2].replace("buffer-size", "x")
    )
    rig = Rig(make, ATTACK.replace("drop", "alert"), suricata={"config": yaml})
    for number in range(2):
        flow = Conversation(client_port=1 + number)
        rig.connect(flow)
        rig.send(flow.request("/attack"))
        rig.reply(flow.reply(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d" % number))
        rig.send(flow.send())
        rig.appliance.ask("restart-workers", "--drain", "0")
    rig.appliance.stop()
    home = rig.appliance.logs / "0"
    assert sorted(path.read_text() for path in home.glob("store/??/*")) == ["0", "1"]
    assert not [path for path in home.glob("retired-*/*") if path.is_dir() or "pcap" in path.name]
    captures = [Path(alert["capture_file"]) for alert in rig.appliance.events("alert")]
    assert [(path.parent, b"/attack" in b"".join(read_pcap(path))) for path in captures] == [
        (home / "pcaps", True)
    ] * 2


SETS = {
    "string": ("dns.query", encoded("a.example")),
    "md5": ("dns.query; to_md5", "0a" * 16),
    "sha256": ("dns.query; to_sha256", "0b" * 32),
    "ipv4": ("ip.src", "192.0.2.1"),
    "ip": ("ip.src", "2001:db8::1"),
}


@pytest.mark.sanitized
def test_every_kind_of_dataset_keeps_additions_and_removals(make, tmp_path):
    (tmp_path / "listed").write_text(encoded("listed") + "\n")
    (tmp_path / "context.json").write_text('{"name": "known"}\n')
    rules = [
        f"alert dns any any -> any any ({buffer}; "
        f"dataset:isset,{kind},type {kind},state {tmp_path}/{kind}; sid:{sid};)"
        for sid, (kind, (buffer, _)) in enumerate(SETS.items(), 1)
    ]
    rules += [
        "alert dns any any -> any any (dns.query; "
        f"dataset:isset,listed,type string,load {tmp_path}/listed; sid:8;)",
        "alert dns any any -> any any (dns.query; "
        f"dataset:isset,context,type string,load {tmp_path}/context.json,"
        "format ndjson,value_key name,context_key why; sid:9;)",
    ]
    yaml = yaml_with(tmp_path, "datasets: {rules: {allow-absolute-filenames: true}}")
    appliance = Rig(make, "\n".join(rules), suricata={"config": yaml, "instances": 2}).appliance
    first = f"/run/dpdk-ids-lb/{appliance.name}/suricata-0.sock"

    def holders(name, kind, value):
        answers = appliance.ctl("suricatasc", f"dataset-lookup {name} {kind} {value}", "--json").stdout
        return [answer["return"] for answer in json.loads(answers)["instances"]].count("OK")

    for kind, (_, value) in SETS.items():
        assert suricatasc(first, f"dataset-add {kind} {kind} {value}")["return"] == "OK"
    for change in (
        f"dataset-add listed string {encoded('added')}",
        f'dataset-add-json context string {encoded("added")} {{"a":1}}',
        f"dataset-remove listed string {encoded('listed')}",
    ):
        assert suricatasc(first, change)["return"] == "OK"
    wait_for(lambda: holders("listed", "string", encoded("listed")) == 0, "the removal")
    for command in ("restart-workers", "reload-rules"):
        appliance.ask(command)
        wait_for(
            lambda: [holders(name, "string", encoded("added")) for name in ("listed", "context")] == [2, 2],
            command,
        )
        assert holders("listed", "string", encoded("listed")) == 0

    (tmp_path / "listed").write_text(encoded("listed") + "\n")  # a new edition of the feed
    appliance.ask("reload-rules")
    wait_for(lambda: holders("listed", "string", encoded("added")) == 2, "the journal")
    assert holders("listed", "string", encoded("listed")) == 2
    appliance.stop()
    assert {kind: (tmp_path / kind).read_text() for kind in SETS} == {
        kind: value + "\n" for kind, (_, value) in SETS.items()
    }
    assert names_in(tmp_path / "listed") == ["listed"]


def open_for_a_reader(pipe):
    with contextlib.suppress(OSError):
        return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")
    return None


def start_with_a_set(make, tmp_path, rules):
    yaml = yaml_with(
        tmp_path,
        "datasets: {rules: {allow-absolute-filenames: true}}\n"
        f"unix-command: {{enabled: yes, filename: {tmp_path}/command.socket}}",
    )
    appliance = Rig(make, rules, suricata={"config": yaml, "instances": 2}).appliance
    return appliance, [f"/run/dpdk-ids-lb/{appliance.name}/suricata-{number}.sock" for number in range(2)]


def rule_with_a_set(state):
    return f"alert dns any any -> any any (dns.query; dataset:isset,bad,type string,state {state}; sid:2;)\n"


def test_a_set_that_a_reload_brings_is_shared_and_saved_though_its_writer_dies(make, tmp_path):
    appliance, (first, second) = start_with_a_set(make, tmp_path, ATTACK)
    (appliance.folder / "test.rules").write_text(ATTACK + rule_with_a_set(state := tmp_path / "bad"))
    appliance.ask("reload-rules")
    # The first change is saved at once, and the second would be 10 s later.
    for name in ("early", "late"):
        assert suricatasc(first, f"dataset-add bad string {encoded(name)}")["return"] == "OK"
        lookup = f"dataset-lookup bad string {encoded(name)}"
        wait_for(lambda lookup=lookup: suricatasc(second, lookup)["return"] == "OK", "the other instance")
    os.kill(appliance.status()["instances"][0]["pid"], signal.SIGKILL)
    wait_for(lambda: state.exists() and names_in(state) == ["early", "late"], "the state file")


def test_a_dump_is_refused_while_a_process_may_be_loading_the_set(make, tmp_path):
    rules = rule_with_a_set(tmp_path / "bad")
    appliance, _ = start_with_a_set(make, tmp_path, rules)
    front = tmp_path / "command.socket"
    wait_for(front.exists, "the yaml's socket")
    # The next process waits at its rules for as long as the test likes.
    (pipe := appliance.folder / "test.rules").unlink()
    os.mkfifo(pipe)
    os.kill(appliance.status()["instances"][1]["pid"], signal.SIGKILL)
    writer = wait_for(lambda: open_for_a_reader(pipe), "the next process")
    answer = suricatasc(front, "dataset-dump")
    pipe.unlink()
    pipe.write_text(rules)
    with writer:
        writer.write(rules)
    assert answer["return"] == "NOK" and "is starting" in answer["message"]
    appliance.wait_for_workers()
    assert suricatasc(front, "dataset-dump")["return"] == "OK"


@pytest.mark.parametrize("in_use", [False, True])
def test_suricatas_user_is_given_a_shared_log_folder_only_if_it_is_empty(make, public_folder, in_use):
    logs, socket_path = public_folder / "log", public_folder / "socket"
    if in_use:
        logs.mkdir()
        (logs / "syslog").touch()
        shutil.chown(logs, group="adm")
        logs.chmod(0o770)
    yaml = yaml_with(public_folder, f"unix-command: {{enabled: yes, filename: {socket_path}}}")
    (rules := public_folder / "test.rules").write_text(ATTACK)
    suricata = {"user": "nobody", "logs": "shared", "log_dir": logs, "config": yaml}
    rig = Rig(make, suricata=suricata | {"args": ["-S", rules, "--group", "adm"]})
    rig.send(*Conversation().http("/attack"))
    wait_for(socket_path.exists, "the socket")
    assert socket_path.group() == "adm"
    rig.appliance.stop()
    assert len(read_eve(logs, "alert")) == 1 and (logs / "eve.json").group() == "adm"
    assert {path.owner() for path in (logs, *logs.glob("syslog"))} == {"root" if in_use else "nobody"}


def test_state_that_instances_cannot_share_is_warned_of(make):
    rule = "alert ip any any -> any any (threshold:type limit,track by_src,count 1,seconds 9; sid:1;)\n"
    advice = "set suricata.instances = 1 and suricata.threads = 2"
    appliance = Rig(make, rule, suricata={"instances": 2}).appliance
    wait_for(lambda: advice in appliance.stderr(), "the warning")
    assert advice in appliance.ctl("reload").stdout
    assert advice in run("idslbctl", "--config", appliance.path, "doctor").stdout
    appliance.configure(suricata={"instances": 1})
    assert appliance.ask("reload")["warnings"] == []


def test_plain_suricatasc_reaches_every_instance_and_counts_are_real(make, public_folder):
    path = public_folder / "run/command.socket"
    args = ["-S", "test.rules", "--set", f"unix-command.filename={path}"]
    rig = Rig(make, ATTACK, suricata={"instances": 2, "args": args, "logs": "shared"})
    appliance = rig.appliance
    wait_for(path.exists, "the socket")
    rig.send(*(flow.send() for flow in udp_flows(40)))
    rig.reply(udp_flows(1)[0].reply())
    wait_for(lambda: suricatasc(path, f"iface-stat {appliance.name}")["message"]["pkts"] == 41, "the count")
    assert suricatasc(path, "iface-stat inside")["message"]["pkts"] == 1
    wait_for(lambda: suricatasc(path, "dump-counters")["return"] == "OK", "Suricata's first stats")
    wait_for(lambda: suricatasc(path, "dump-counters")["message"]["decoder"]["pkts"] == 41, "the counters")

    (appliance.folder / "test.rules").write_text(ATTACK + ATTACK.replace("sid:1", "sid:2"))
    assert suricatasc(path, "reload-rules") == {"message": "done", "return": "OK"}
    assert [each["rules_loaded"] for each in appliance.status()["instances"]] == [2, 2]
    assert [suricatasc(path, command)["return"] for command in ("shutdown", "memcap-show none")] == [
        "NOK"
    ] * 2

    # As exporters speak: no line breaks, and one connection for many commands.
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(10)
        client.connect(str(path))
        for request in ({"version": "0.1"}, {"command": "uptime"}, {"command": "iface-list"}):
            client.send(json.dumps(request).encode())
            assert json.loads(client.recv(4096))["return"] == "OK"
        client.send(b"[" * 5000)
        assert "4094 bytes" in json.loads(client.recv(4096))["message"]
    appliance.stop()
    summaries = "".join(log.read_text() for log in appliance.logs.glob("console/*.log"))
    assert sum(map(int, re.findall(r"packets: (\d+), drops: 0", summaries))) == 41
    assert Counter(event["in_port"] for event in appliance.events("flow")) == {"outside": 40}


def test_a_socket_that_another_suricata_serves_is_left_alone(make, public_folder, cleanup):
    path = public_folder / "command.socket"
    other = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    other.bind(str(path))
    other.listen()
    appliance = Rig(make, ATTACK, suricata={"args": ["--set", f"unix-command.filename={path}"]}).appliance
    wait_for(lambda: "another Suricata listens on" in appliance.stderr(), "the warning")
    other.close()
    appliance.ask("reload")
    assert suricatasc(path, "uptime")["return"] == "OK"


def test_netflow_counts_bypassed_packets_as_flow_does(make, tmp_path):
    flow = Conversation()
    frames = [*flow.handshake(), flow.request("/"), *(flow.reply(bytes(500)) for _ in range(100))]
    yaml = yaml_with(
        tmp_path, "outputs: [eve-log: {enabled: yes, filename: eve.json, types: [netflow, flow]}]"
    )
    appliance = make(suricata={"config": yaml}, bypass={"after_packets": 3})
    assert appliance.replay(write_pcap(tmp_path / "in.pcap", frames))["outcomes"]["bypassed"] > 80
    (record,) = (event["flow"] for event in appliance.events("flow"))
    assert [
        (event["netflow"]["pkts"], event["netflow"]["bytes"]) for event in appliance.events("netflow")
    ] == [
        (3, record["bytes_toserver"]),
        (101, record["bytes_toclient"]),
    ]


def migrate(folder, text):
    result = run("idslbctl", "init", "--from", yaml_with(folder, text), "--json")
    assert result.returncode == 0, result.stderr
    answer = json.loads(result.stdout)
    (folder / "sensor.toml").write_text(answer["config"])
    check = run("dpdk-ids-lb", "--config", folder / "sensor.toml", "--check")
    assert (check.returncode, check.stderr) == (0, "")
    return tomllib.loads(answer["config"]), " ".join(answer["not_carried_over"])


def test_init_carries_a_passive_set_up_over_with_its_filter(make, tmp_path):
    config, notes = migrate(
        tmp_path,
        """af-packet:
  - {interface: eth1, threads: 3, bpf-filter: not host 10.1.0.1, xdp-mode: driver}
  - {interface: eth2.7, threads: 2, bpf-filter: "tcp[13] = 2", disable-promisc: yes}
run-as: {user: nobody}
threading:
  set-cpu-affinity: yes
  cpu-affinity: [management-cpu-set: {cpu: [0]}, worker-cpu-set: {cpu: [2-4, 9]}]""",
    )
    assert config["port"] == [
        {"device": "eth1", "link": "eth1"},
        {"device": "eth2.7", "link": "eth2-7", "promiscuous": False},
    ]
    assert (config["mode"], config["cores"]) == ("ids", {"workers": "2-4,9"})
    assert (config["suricata"]["threads"], config["suricata"]["user"]) == (5, "nobody")
    assert "eth2.7's bpf-filter is left out" in notes
    assert "eth1's xdp-mode" in notes

    flows = [Conversation(address(number)).send() for number in range(3)]
    appliance = make(mode="ids", port=config["port"], rule=config["rule"])
    outcomes = appliance.replay(write_pcap(tmp_path / "in.pcap", flows))["outcomes"]
    assert (outcomes["inspected_pass"], outcomes["bypassed"]) == (2, 1)


def test_init_prefers_an_edited_dpdk_section_to_the_stock_example(tmp_path):
    config, notes = migrate(
        tmp_path,
        """af-packet: [interface: eth0]
dpdk:
  eal-params: {proc-type: primary, iova-mode: va}
  interfaces:
    - {interface: "0000:5e:00.0", copy-mode: tap, copy-iface: "0000:5e:00.1", rx-descriptors: 1024}
    - {interface: "0000:5e:00.1", copy-mode: tap, copy-iface: "0000:5e:00.0"}
    - {interface: "0000:af:00.0", copy-mode: none}
    - {interface: default, mtu: 9000, threads: 4, rx-descriptors: auto}""",
    )
    assert (config["mode"], config["suricata"]["threads"]) == ("inline-ids", 8)
    assert [(port["peer"], port["mtu"], port.get("rx_descriptors")) for port in config["port"]] == [
        ("0000:5e:00.1", 9000, 1024),
        ("0000:5e:00.0", 9000, None),
    ]
    assert "0000:af:00.0 is left out" in notes
    assert "iova-mode" in notes


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "names no interface"), ("a: [", "cannot read"), ("af-packet: [interface: a/b]", '"a/b" is not')],
)
def test_init_refuses_a_yaml_that_it_cannot_carry_over(tmp_path, text, words):
    result = run("idslbctl", "init", "--from", yaml_with(tmp_path, text))
    assert (result.returncode, result.stdout, words in result.stderr) == (2, "", True), result.stderr
