"""The installed packages under systemd: a device that binds late, a crash, and an upgrade."""

import os
import signal
from pathlib import Path

from guest.inside import CONFIG, GuestNetwork, bind_to_vfio, mount_hugepages, run_and_power_off
from guest.machine import PORTS, output
from guest.packages import UNIT, journal, show, upgrade, wait_until_healthy, write_config
from harness.appliance import read_eve, wait_for


def check_life(network: GuestNetwork) -> None:
    output("systemctl", "start", "--no-block", UNIT)
    wait_for(lambda: int(show("NRestarts")) >= 2 and "is bound to no driver" in journal(), "retries", 120)
    bind_to_vfio(PORTS.values())
    wait_until_healthy()
    network.check_traffic()
    print("A device that was bound late is in use")

    os.kill(int(crashed := show("MainPID")), signal.SIGKILL)
    wait_for(lambda: show("MainPID") not in ("0", crashed), "the restart", 200)
    wait_until_healthy()
    network.check_traffic()
    print("The service is back after a crash")

    running = show("MainPID")
    upgrade()
    output("systemctl", "reload", UNIT)
    output("idslbctl", "restart-workers", "--drain", "1s")
    assert show("MainPID") == running
    network.check_traffic()
    output("systemctl", "restart", UNIT)
    wait_until_healthy()
    network.check_traffic()
    print("An upgrade left the service running, and the new release starts")

    output("systemctl", "stop", UNIT)
    assert show("Result") == "success"
    assert len({alert["src_port"] for alert in read_eve(Path("/var/log/suricata"), "alert")}) == 4


def test() -> None:
    for name in ("bnxt", "i40e", "ice", "mlx5"):
        assert any(Path("/usr/lib").glob(f"*/dpdk/pmds-*/librte_net_{name}.so*")), name
    mount_hugepages("/mnt/huge", "1G")
    write_config(CONFIG)
    with GuestNetwork() as network:
        network.serve()
        try:
            check_life(network)
        finally:
            print(journal())


if __name__ == "__main__":
    run_and_power_off(test)
