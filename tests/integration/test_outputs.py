"""An output of Suricata that cannot be written is reported, and is written again as soon as it can be."""

import json
import os
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.appliance import wait_for
from harness.frames import Conversation, read_pcap, write_pcap
from support import Rig, fill, read_lines_of_json, run_suricata, small_disk, udp_flows, yaml_with

RULE = 'alert udp any any -> any any (content:"evil"; sid:1;)\n'


def attacks(count, first=0):
    return [flow.send(b"evil") for flow in udp_flows(count, first)]


def yaml_for(folder, output, **options):
    return yaml_with(folder, f"outputs: [{output}: {json.dumps({'enabled': 'yes'} | options, default=str)}]")


def start(make, folder, output, **options):
    return Rig(make, RULE, suricata={"config": yaml_for(folder, output, **options), "logs": "shared"})


def wait_for_failure(appliance, *words):
    def names_it(status):
        problems = status["health"]["problems"]
        return any(all(str(word) in problem for word in words) for problem in problems)

    status = appliance.wait_until(names_it, f"a problem with {words}", timeout=5)
    assert (status["health"]["state"], status["conditions"]["logs_failing"]) == ("degraded", True)


def wait_for_recovery(appliance):
    appliance.wait_until(lambda status: status["health"]["state"] == "ok", "good health", timeout=20)


def count_lines(path):
    return path.read_text().count("\n") if path.is_file() else 0


@pytest.mark.sanitized
@pytest.mark.parametrize(("logs", "threaded"), [("shared", "no"), ("shared", "yes"), ("per-instance", "no")])
def test_a_rotation_whose_new_file_cannot_be_opened_loses_no_line(make, tmp_path, logs, threaded):
    yaml = yaml_for(tmp_path, "eve-log", filename="eve.json", threaded=threaded, types=["alert"])
    rig = Rig(make, RULE, suricata={"config": yaml, "logs": logs})
    rig.send(*attacks(1))
    (eve,) = (path for path in rig.appliance.logs.rglob("eve*") if count_lines(path) == 1)
    # The obstacle is there before a process can see that the file has gone.
    os.link(eve, old := tmp_path / "rotated")
    (obstacle := tmp_path / "obstacle").symlink_to(tmp_path)
    obstacle.rename(eve)
    if logs != "shared":
        rig.appliance.ask("reopen-logs")
    rig.appliance.wait_until(
        lambda status: status["conditions"]["logs_failing"] or not rig.send(*attacks(1, 1)), "the reopening"
    )
    wait_for_failure(rig.appliance, eve, "Is a directory")
    status = rig.send(*attacks(5, 10))
    assert len(read_lines_of_json(old)) == status["received"]

    eve.unlink()
    wait_for_recovery(rig.appliance)
    rig.send(*attacks(20, 100))
    assert len(read_lines_of_json(eve)) == 20


def test_sighup_reopens_suricatas_logs_as_it_does_without_the_appliance(make, tmp_path):
    rig = Rig(
        make, RULE, suricata={"config": yaml_for(tmp_path, "eve-log", filename="eve.json", types=["alert"])}
    )
    (eve,) = rig.appliance.logs.rglob("eve.json")
    eve.rename(tmp_path / "rotated")
    rig.appliance.process.send_signal(signal.SIGHUP)
    wait_for(lambda: rig.send(*attacks(1)) and eve.exists() and count_lines(eve), "a line in the new file")


@pytest.mark.parametrize(
    ("output", "options"),
    [("eve-log", {"types": ["alert"]}), ("eve-log", {"types": ["alert"], "threaded": "yes"}), ("fast", {})],
    ids=["eve", "threaded eve", "fast"],
)
def test_a_log_on_another_disk_is_reported_while_that_is_full(make, tmp_path, cleanup, output, options):
    disk = small_disk(tmp_path, cleanup)
    rig = start(make, tmp_path, output, filename=disk / "alerts.log", **options)
    assert rig.send(*attacks(1))["health"]["state"] == "ok"
    filler = fill(disk)
    rig.send(*attacks(50, 1))
    wait_for_failure(rig.appliance, disk / "alerts.", "No space left")
    filler.unlink()
    wait_for_recovery(rig.appliance)
    before = sum(map(count_lines, disk.iterdir()))
    rig.send(*attacks(5, 100))
    assert sum(map(count_lines, disk.iterdir())) == before + 5
    # The line that was cut short has not run into the next.
    lines = max((path.read_text() for path in disk.iterdir()), key=len).splitlines()
    assert max(map(len, lines)) < len(lines[0]) + 10


def test_a_write_that_fails_is_reported_though_no_disk_is_full(make, tmp_path):
    (link := tmp_path / "fast.log").symlink_to("/dev/full")
    rig = start(make, tmp_path, "fast", filename=link)
    rig.send(*attacks(1))
    wait_for_failure(rig.appliance, link, "No space left")
    link.unlink()
    rig.appliance.ask("reopen-logs")
    rig.appliance.wait_until(lambda _: rig.send(*attacks(1))["health"]["state"] == "ok", "good health")
    assert count_lines(link) > 0


def test_an_output_that_could_not_be_set_up_is_reported_until_a_restart(make, tmp_path):
    (eve := tmp_path / "eve.json").mkdir()
    rig = start(make, tmp_path, "eve-log", filename=eve, types=["alert"])
    wait_for_failure(rig.appliance, eve, "Is a directory", "restart-workers")
    eve.rmdir()
    rig.appliance.ask("restart-workers")
    assert (rig.send(*attacks(1))["health"]["state"], count_lines(eve)) == ("ok", 1)


def test_a_socket_with_no_reader_or_a_slow_one_is_reported(make, tmp_path, cleanup):
    path = tmp_path / "eve.sock"
    rig = start(make, tmp_path, "eve-log", filetype="unix_dgram", filename=path, types=["alert"])
    wait_for_failure(rig.appliance, path, "No such file")
    reader = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    reader.bind(str(path))
    wait_for_recovery(rig.appliance)
    for first in range(0, 600, 100):
        rig.send(*attacks(100, first))
    wait_for_failure(rig.appliance, path, "does not keep up")
    reader.setblocking(False)
    with pytest.raises(BlockingIOError):
        while True:
            assert json.loads(reader.recv(65536))["event_type"] == "alert"
    wait_for_recovery(rig.appliance)


@pytest.mark.parametrize("is_async", ["no", "yes"])
def test_a_redis_that_is_not_there_is_reported(make, tmp_path, is_async):
    redis = {"server": tmp_path / "redis.sock", "async": is_async}
    rig = start(make, tmp_path, "eve-log", filetype="redis", redis=redis, types=["alert"])
    rig.send(*attacks(1))
    wait_for_failure(rig.appliance, redis["server"], "not connected")


def test_pcap_log_is_reported_while_its_disk_is_full_and_then_goes_on(make, tmp_path, cleanup):
    disk = small_disk(tmp_path, cleanup)
    rig = start(make, tmp_path, "pcap-log", dir=disk, filename="log.pcap")
    assert rig.send(*attacks(1))["health"]["state"] == "ok"
    filler = fill(disk)
    rig.send(*(flow.send(bytes(1000)) for flow in udp_flows(50)))
    wait_for_failure(rig.appliance, "pcap-log", disk, "No space left")
    filler.unlink()
    wait_for_recovery(rig.appliance)
    rig.send(*(later := attacks(5, 100)))
    rig.appliance.stop()
    assert read_pcap(max(disk.iterdir(), key=lambda path: path.stat().st_mtime)) == later


def test_a_file_that_cannot_be_stored_is_reported(make, tmp_path):
    store = tmp_path / "store"
    rig = start(make, tmp_path, "file-store", version=2, dir=store, **{"force-filestore": "yes"})

    def download(port):
        rig.connect(flow := Conversation(client_port=port))
        rig.send(flow.request("/"))
        rig.reply(flow.reply(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"))
        return rig.send(flow.send())

    assert download(1)["health"]["state"] == "ok"
    (stored,) = store.glob("??/*")
    shutil.rmtree(stored.parent)
    download(2)
    wait_for_failure(rig.appliance, "file-store", store, "No such file")
    stored.parent.mkdir()
    wait_for_recovery(rig.appliance)
    download(3)
    assert stored.read_text() == "ok"


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_STREAM], ids=["datagram", "stream"])
def test_a_replay_waits_for_the_reader_of_a_socket_as_suricata_does(make, tmp_path, kind):
    path, capture = tmp_path / "eve.sock", write_pcap(tmp_path / "in.pcap", attacks(1000))
    filetype = "unix_dgram" if kind == socket.SOCK_DGRAM else "unix_stream"
    yaml = yaml_for(tmp_path, "eve-log", filetype=filetype, filename=path, types=["alert"])
    appliance = make(RULE, mode="ids", suricata={"config": yaml})

    def read_slowly(listener, has_ended):
        with listener if kind == socket.SOCK_DGRAM else listener.accept()[0] as reader:
            lines = reader.recv(65536).count(b"\n")
            time.sleep(1)  # longer than a live appliance waits for a verdict
            reader.settimeout(0.05)
            while True:
                was_last_try = has_ended.is_set()
                try:
                    if not (data := reader.recv(65536)):
                        return lines
                    lines += data.count(b"\n")
                except TimeoutError:
                    if was_last_try:
                        return lines

    def alerts_from(replay):
        path.unlink(missing_ok=True)
        has_ended = threading.Event()
        with socket.socket(socket.AF_UNIX, kind) as listener, ThreadPoolExecutor(1) as pool:
            listener.settimeout(60)
            listener.bind(str(path))
            if kind == socket.SOCK_STREAM:
                listener.listen()
            lines = pool.submit(read_slowly, listener, has_ended)
            try:
                replay()
            finally:
                has_ended.set()
            return lines.result()

    rules = appliance.folder / "test.rules"
    assert alerts_from(lambda: run_suricata(capture, rules, tmp_path / "stock", yaml=yaml)) == 1000
    assert alerts_from(lambda: appliance.replay(capture)) == 1000
