"""What routine work costs: the wire's gap at a restart, and the answers' delay during a long command."""

import json
import subprocess
import time
from collections.abc import Iterator

from benchmarks.bypass import bypassing
from benchmarks.report import Bench, summarise
from benchmarks.systems import STOCK_YAML, suricata_arguments
from benchmarks.traffic import A_MILLION, looped_ports, small_packets
from harness.appliance import Appliance, Json, unique_name
from harness.network import Network

URGENT = (["health"], ["status"], ["enforce", "off"])


def restart_row(bench: Bench) -> Json:
    folder = bench.folder / unique_name("s")
    suricata = {"config": STOCK_YAML, "args": suricata_arguments(folder, None, [], "")}
    with Network() as network:
        # The replayer needs both ends of the wire in one namespace.
        network.run(
            network.server, "ip", "link", "set", "eth0", "netns", network.client, "name", "eth1", "up"
        )
        config: Json = {"port": network.ports, "failure": {"worker_down": "pass"}, "suricata": suricata}
        with Appliance(folder, namespace=network.sensor, **config).start() as appliance:

            def gap_ms() -> float:
                before = appliance.status()["received"]
                options = "--traffic 64 --port eth0 --return-port eth1 --rate 2000 --for 8s --json"
                replayer = network.start(network.client, "idslb-replay", *options.split())
                appliance.wait_until(lambda status: status["received"] > before + 1000, "traffic")
                appliance.stop()
                if appliance.start().status()["received"] < 100:
                    raise RuntimeError("the traffic ended before the restart did")
                return float(json.loads(replayer.communicate()[0])["longest_gap_ms"])

            gaps = bench.interleave(restart=gap_ms)["restart"]
    return {"name": "restart on kernel interfaces", "longest gap in ms": summarise(gaps), "target": 500}


def answer_rows(bench: Bench) -> Iterator[Json]:
    ports = looped_ports(bench.folder, small_packets(), A_MILLION * (10 if bench.rounds > 1 else 1))
    hosts = " or ".join(f"host 192.0.{number // 250}.{number % 250}" for number in range(200))
    with Appliance(bench.folder) as appliance:
        bypassing().start(appliance, ports)
        for command in (["block", hosts], ["bypass", hosts.replace("host", "src")], ["flows"], ["reload"]):
            start, waits = time.monotonic(), []
            with subprocess.Popen(
                ["idslbctl", "--name", appliance.name, *command], stdout=subprocess.DEVNULL
            ) as process:
                while True:
                    for urgent in URGENT:
                        asked = time.monotonic()
                        appliance.ask(*urgent)
                        waits.append(1000 * (time.monotonic() - asked))
                    if process.poll() is not None:
                        break
                    time.sleep(0.1)
            if process.returncode != 0:
                raise RuntimeError(f"{command[0]} failed")
            yield {
                "name": f"answers during {command[0]}, {ports.flows} flows",
                "the command's seconds": round(time.monotonic() - start, 1),
                "ms for health, status or enforce off": summarise(waits),
                "target": 200,
            }


def rows(bench: Bench) -> Iterator[Json]:
    yield restart_row(bench)
    yield from answer_rows(bench)
