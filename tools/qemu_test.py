"""Boots QEMU on this root, and runs an IPS there between two igb NICs behind an IOMMU.

Each igb shares an emulated hub with a virtio NIC, which is the client's or the server's. No packet
leaves the guest. Its CPU has no AVX, so this also shows that the programs run on x86-64-v2.
"""

import lzma
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.appliance import Appliance, Json
from harness.network import Network
from harness.web_server import content

MODULES = ["virtio_pci", "virtio_net", "9pnet_virtio", "9p", "vfio_iommu_type1", "vfio-pci"]
PORTS = {"outside": "0000:00:05.0", "inside": "0000:00:09.0"}
PASSED = "The IPS test passed on igb"
INIT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 root /root
for place in proc:proc sysfs:sys devtmpfs:dev tmpfs:tmp tmpfs:run hugetlbfs:dev/hugepages; do
  /busybox mkdir -p /root/${{place#*:}}
  /busybox mount -t ${{place%:*}} none /root/${{place#*:}}
done
/busybox chroot /root {command}
/busybox poweroff -f
"""


class GuestNetwork(Network):
    def add_interface(self, host: str, port: str) -> None:
        interface = "eth0" if port == "outside" else "eth1"
        subprocess.run(["ip", "link", "set", interface, "netns", host, "name", "eth0"], check=True)


def run_in_guest() -> None:
    for address in PORTS.values():
        Path(f"/sys/bus/pci/devices/{address}/driver_override").write_text("vfio-pci")
        Path("/sys/bus/pci/drivers_probe").write_text(address)
    ports: list[Json] = [{"name": name, "device": address, "mtu": 1500} for name, address in PORTS.items()]
    ports[0]["peer"] = "inside"
    rule = 'drop http any any -> any any (http.uri; content:"/attack"; sid:1;)'
    config: Json = {"port": ports, "cores": {"rx": "0,1"}, "failure": {"freeze_timeout": "1m"}}
    with GuestNetwork() as network, Appliance(Path("/tmp/sensor"), rule, None, **config) as appliance:
        network.serve()
        appliance.start().wait_until(lambda status: status["health"]["state"] == "ok", "the links")
        for version in (4, 6):
            assert network.curl("/bytes/1000000", version=version, timeout=120) == content(1_000_000)
        assert network.curl("/attack", timeout=10) is None
        print(appliance.ctl("status").stdout)
        summary = appliance.stop()
        assert {(port["driver"], port["rx_queues"]) for port in summary["ports"]} == {("net_e1000_igb", 2)}
        assert appliance.events("alert")
    print(PASSED)


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def fetch_kernel(folder: Path) -> Path:
    package = output("apt-cache", "depends", "linux-image-amd64").partition("Depends:")[2].split()[0]
    output("apt-get", "download", package, cwd=folder)
    output("dpkg", "-x", next(folder.glob("*.deb")), folder)
    (folder / "lib").symlink_to("usr/lib")
    return next(folder.glob("boot/vmlinuz-*"))


def make_initramfs(folder: Path, version: str) -> Path:
    output("depmod", "-b", folder, version)
    needed = output("modprobe", "-d", folder, "-S", version, "--show-depends", "-a", *MODULES).splitlines()
    (files := folder / "initramfs").joinpath("root").mkdir(parents=True)
    for number, path in enumerate(
        dict.fromkeys(line.split()[1] for line in needed if line.startswith("insmod"))
    ):
        (files / f"{number:02}.ko").write_bytes(lzma.decompress(Path(path).read_bytes()))
    shutil.copy("/usr/bin/busybox", files)
    command = [
        "env",
        f"PATH={os.environ['PATH']}",
        sys.executable,
        "-B",
        os.path.abspath(__file__),
        "--guest",
    ]
    (files / "init").write_text(INIT.format(command=shlex.join(command)))
    (files / "init").chmod(0o755)
    names = "\n".join(path.name for path in files.iterdir()).encode()
    with (image := folder / "initramfs.cpio").open("wb") as file:
        subprocess.run(
            ["busybox", "cpio", "-o", "-H", "newc"], input=names, stdout=file, cwd=files, check=True
        )
    return image


def run_qemu() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        kernel = fetch_kernel(Path(scratch))
        image = make_initramfs(Path(scratch), kernel.name.removeprefix("vmlinuz-"))
        command = shlex.split("qemu-system-x86_64 -machine q35 -accel tcg -cpu Nehalem -smp 2 -m 3G")
        command += shlex.split(
            "-nodefaults -no-reboot -display none -serial stdio -device intel-iommu,intremap=on"
        )
        command += ["-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap"]
        command += ["-kernel", str(kernel), "-initrd", str(image)]
        command += ["-append", "console=ttyS0 quiet panic=-1 intel_iommu=on iommu=pt hugepages=256"]
        for hub, address in enumerate(PORTS.values()):
            for name, device in (("port", f"igb,addr={address[-4:]}"), ("host", "virtio-net-pci")):
                command += ["-netdev", f"hubport,id={name}{hub},hubid={hub}"]
                command += ["-device", f"{device},netdev={name}{hub},romfile="]
        console = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=1200, check=False
        )
    print(text := (console.stderr + console.stdout).decode(errors="replace"))
    return 0 if PASSED in text else 1


if __name__ == "__main__":
    if sys.argv[1:] == ["--guest"]:
        run_in_guest()
    else:
        sys.exit(run_qemu())
