"""The runbook's commands, as they are written, on a sensor between a real client and server."""

import re
import shlex
import signal
import subprocess

import pytest

from harness.appliance import CHECKOUT, wait_for
from harness.network import CLIENT, SERVER
from support import ATTACK, run

FALSE_POSITIVE = 'drop http any any -> any any (http.uri; content:"/index"; sid:2019401;)\n'


class Operator:
    """Finds each command in the runbook by its first words, and notes which are left."""

    def __init__(self, appliance, namespace):
        self.appliance = appliance
        self.on_the_sensor = ["ip", "netns", "exec", namespace]
        text = (CHECKOUT / "docs/runbook.md").read_text()
        self.commands = set(re.findall(r"idslbctl ([^`]+)`", text))
        self.left = set(self.commands)

    def words_of(self, start):
        (command,) = {start} & self.commands or {each for each in self.commands if each.startswith(start)}
        self.left.discard(command)
        here = {
            "10.0.0.2": CLIENT[4],
            "192.0.2.7": SERVER[4],
            "/etc/dpdk-ids-lb/sensor.toml": str(self.appliance.folder / "sensor.toml"),
        }
        words = [here.get(word, word) for word in shlex.split(command)]
        return ["idslbctl", *([] if "--config" in words else ["--name", self.appliance.name]), *words]

    def run(self, start, statuses=(0,)):
        result = run(*self.on_the_sensor, *self.words_of(start), cwd=self.appliance.folder)
        assert result.returncode in statuses, result.stderr
        return result.stdout

    def watch(self, start, traffic, has_shown):
        """For a command that goes on until it is interrupted."""
        output = self.appliance.folder / "output"
        # A test run that was started in the background hands SIGINT down as ignored.
        command = ["env", "--default-signal=INT", *self.words_of(start)]
        with (
            output.open("w") as file,
            subprocess.Popen(command, stdout=file, cwd=self.appliance.folder) as process,
        ):
            try:
                wait_for(lambda: traffic() and has_shown(output.read_text()), start)
            finally:
                process.send_signal(signal.SIGINT)


@pytest.mark.slow
def test_each_command_does_what_the_runbook_says(inline, network):
    failure = {"worker_down": "pass", "appliance_down": "pass"}
    appliance = inline(
        ATTACK + FALSE_POSITIVE, failure=failure, record={"dir": "recording", "max_size": "64MiB"}
    )
    operator, folder = Operator(appliance, network.sensor), appliance.folder

    def works():
        return network.curl("/index") == b"hello\n"

    def is_dropped(path="/index"):
        return network.start_curl(path, timeout=0.5).wait() != 0

    assert operator.run("health").startswith("ok")
    assert is_dropped()
    operator.run("enforce off")
    assert works()
    assert '"enforcement_off": true' in operator.run("status --json")
    operator.run("enforce on")
    assert is_dropped()

    assert " ".join(operator.words_of("allow")[3:]) in operator.run("drops host")
    assert "2019401" in operator.run("drops")
    operator.run("allow")
    assert works() and is_dropped("/attack")
    operator.watch("trace", works, lambda text: "allowed signature 2019401" in text)
    assert "2019401" in operator.run("orders")
    operator.run("disallow")
    assert is_dropped()
    (folder / "test.rules").write_text(ATTACK)
    operator.run("reload-rules")
    assert works()

    (folder / "feed.txt").write_text(f"192.0.2.0/24\n{SERVER[4]}\n")
    for block in ("block host", "block --file"):
        operator.run(block)
        assert is_dropped()
        operator.run("unblock")
        assert works()

    operator.run("restart-workers")
    appliance.configure(rule=[{"name": "added", "action": "bypass", "filter": "port 9"}])
    run("dpdk-ids-lb", "--config", folder / "sensor.toml", "--check", check=True)
    operator.run("reload")
    operator.run("bypass")
    assert {"added", "873"} <= set(operator.run("status").split())
    assert works() and is_dropped("/attack")
    assert SERVER[4] in operator.run("flows") and SERVER[4] in operator.run("flows host")
    operator.run("release")
    assert network.curl("/attack") is not None

    operator.watch("status --watch", works, lambda text: "ready" in text)
    assert appliance.name in operator.run("top")
    operator.run("query")
    assert b"GET /attack" in (folder / "found.pcapng").read_bytes()

    def ask_for_a_name():
        return network.run(network.client, "bash", "-c", f"echo a.test > /dev/udp/{SERVER[4]}/53") == ""

    found = folder / "dns.pcapng"
    operator.watch("capture", ask_for_a_name, lambda _: found.exists() and b"a.test" in found.read_bytes())

    (eve := next(appliance.logs.rglob("eve.json"))).unlink()
    operator.run("reopen-logs")
    wait_for(lambda: works() and eve.exists(), "a new eve.json")
    # What else it finds depends on the host.
    assert "(device)" not in operator.run("doctor", statuses=(0, 1))

    appliance.ask("drain")
    assert is_dropped()
    operator.run("resume")
    wait_for(works, "the links")
    appliance.stop()
    assert works()
    operator.run("wire cut")
    assert is_dropped()
    assert operator.left == set()
