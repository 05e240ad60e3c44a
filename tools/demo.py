"""Runs an inline IPS between two network namespaces; one request passes and one is blocked."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness.appliance import Appliance
from harness.network import SERVER, Network

RULE = 'drop http any any -> any any (msg:"Path traversal"; http.uri; content:"/etc/passwd"; sid:1;)'


def show_request(network: Network, path: str) -> bool:
    print(f"\n$ curl http://{SERVER[4]}{path}")
    body = network.curl(path, timeout=3)
    print(f"passed: {body.decode().strip()}" if body else "blocked: no answer in 3 s")
    return body is not None


def main() -> int:
    argparse.ArgumentParser(prog="tools/demo", description=__doc__).parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Network() as network,
        Appliance(
            Path(folder), RULE, network.sensor, port=network.ports, suricata={"instances": 2}
        ) as appliance,
    ):
        print("client <-veth-> dpdk-ids-lb, with two Suricata instances <-veth-> web server")
        print(f"The rule: {RULE}")
        for host in (network.client, network.server):  # its chatter would arrive before Suricata is up
            network.run(host, "sysctl", "-qw", "net.ipv6.conf.eth0.disable_ipv6=1")
        network.serve()
        appliance.start()
        passed = show_request(network, "/index.html")
        blocked = not show_request(network, "/download?file=/etc/passwd")
        print(f"\n$ idslbctl status\n{appliance.ctl('status').stdout}")
        appliance.stop()
        alerts = appliance.events("alert")
        for alert in alerts:
            print(
                f'eve.json: {alert["alert"]["action"]} "{alert["alert"]["signature"]}" from {alert["src_ip"]}'
            )
    if not (passed and blocked and alerts):
        print("That is not what should have happened.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
