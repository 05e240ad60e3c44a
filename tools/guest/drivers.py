"""The IPS test and the self-test, on the driver of whichever NIC the guest has."""

import json
import subprocess
import sys
from pathlib import Path

from guest.inside import CONFIG, RULE, GuestNetwork, bind_to_vfio, mount_hugepages, run_and_power_off
from guest.machine import CABLED, PORTS
from harness.appliance import Appliance


def check_ips(driver: str) -> None:
    with GuestNetwork() as network, Appliance(Path("/run/sensor"), RULE, None, **CONFIG) as appliance:
        network.serve()
        appliance.launch()
        try:
            # An emulated CPU on a busy host takes minutes over a start.
            appliance.wait_until(lambda status: status["health"]["state"] == "ok", "the links", timeout=400)
        finally:
            print(appliance.stderr())
        network.check_traffic()
        print(appliance.ctl("status").stdout)
        summary = appliance.stop()
        assert {(port["driver"], port["rx_queues"]) for port in summary["ports"]} == {(driver, 2)}
        assert appliance.events("alert")


def check_selftest(driver: str) -> None:
    result = subprocess.run(["idslb-selftest", *CABLED, "--json"], stdout=subprocess.PIPE, check=False)
    rows = json.loads(result.stdout)["checks"]
    print("\n".join(f"{row['check']:18}{row['result']}  {row['detail']}" for row in rows))
    passed = {row["check"] for row in rows if row["result"] == "pass"}
    # The rest depend on the bridge that stands in for a cable.
    assert passed >= {"link", "frames", "vlans", "checksums", "rate"}
    # QEMU's vmxnet3 has no RSS, and puts every frame on the first queue.
    assert driver == "net_vmxnet3" or passed >= {"rss symmetry", "rss spread"}


def test() -> None:
    mount_hugepages("/dev/hugepages", "2M")
    bind_to_vfio([*PORTS.values(), *CABLED])
    check_ips(sys.argv[1])
    check_selftest(sys.argv[1])


if __name__ == "__main__":
    run_and_power_off(test)
