import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from guest.machine import boot

TOOLS = Path(__file__).resolve().parents[1]
DRIVERS = {
    "igb": ("igb", "net_e1000_igb"),
    "virtio": ("virtio-net-pci", "net_virtio"),
    "vmxnet3": ("vmxnet3", "net_vmxnet3"),
}
TEST_UNIT = """[Unit]
Requires=basic.target
After=basic.target
Wants=multi-user.target

[Service]
Environment=PYTHONPATH=/opt/tools
ExecStart=python3 -Bu -m guest.{module}
StandardOutput=tty
TTYPath=/dev/console
"""


def test_driver(name: str) -> bool:
    nic, driver = DRIVERS[name]
    environment = ["/usr/bin/env", f"PATH={os.environ['PATH']}", f"PYTHONPATH={TOOLS}"]
    return boot(
        Path("/"), [*environment, "python3", "-Bu", "-m", "guest.drivers", driver], nic, "hugepages=256"
    )


def boot_systemd(root: Path, module: str, options: str, modules: Sequence[str] = ()) -> bool:
    (root / "etc/systemd/system/test.service").write_text(TEST_UNIT.format(module=module))
    # A login prompt would take the console from the test, and the guest has no module for binfmt.
    options += " systemd.unit=test.service systemd.firstboot=off systemd.mask=getty.target"
    options += " systemd.mask=proc-sys-fs-binfmt_misc.automount systemd.mask=systemd-binfmt.service"
    return boot(root, ["/usr/lib/systemd/systemd"], "igb", options, modules)


def test_service(root: Path) -> bool:
    shutil.copytree(TOOLS, root / "opt/tools", dirs_exist_ok=True)
    # The only hugepages are large ones, where DPDK's guide mounts them.
    large_pages = "hugepagesz=1G hugepages=1 systemd.mask=dev-hugepages.mount"
    on_vfio = boot_systemd(root, "service", large_pages)
    on_kernel_ports = boot_systemd(root, "kernel_wire", "", ["igb", "nft_fwd_netdev"])
    return on_vfio and on_kernel_ports


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tools/test-qemu", description="Tests on real PCI drivers, in QEMU."
    )
    parser.add_argument("--nic", choices=DRIVERS, help="test this driver alone")
    parser.add_argument(
        "--service", type=Path, metavar="ROOT", help="boot a root that has the packages and systemd"
    )
    arguments = parser.parse_args()
    if arguments.service:
        return 0 if test_service(arguments.service) else 1
    results = {name: test_driver(name) for name in ([arguments.nic] if arguments.nic else DRIVERS)}
    for name, passed in results.items():
        print(f"{name}: {'passed' if passed else 'failed'}")
    return 0 if all(results.values()) else 1


sys.exit(main())
