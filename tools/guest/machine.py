"""Boots QEMU on a folder, with six NICs behind an IOMMU.

Two are the appliance's ports, and each is joined to one more, which is the client's or the server's. The
last two are cabled to each other. The CPU has no AVX, so the programs are also shown to run on x86-64-v2.
"""

import lzma
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

# Each igb also takes two slots, 16 further on, for its virtual functions.
PORTS = {"outside": "0000:00:05.0", "inside": "0000:00:07.0"}
HOSTS = {"outside": "0000:00:06.0", "inside": "0000:00:08.0"}
CABLED = ["0000:00:09.0", "0000:00:0b.0"]
QUEUES = 4
PASSED = "The guest's test has passed"
REBOOTS = "The guest's test goes on after a reboot"
# Only the guest's kernel is given this option.
GUEST_MARK = "idslb.guest"

MODULES = [
    "virtio_pci",
    "virtio_net",
    "9pnet_virtio",
    "9p",
    "virtio_blk",
    "ext4",
    "overlay",
    "vfio_iommu_type1",
    "vfio-pci",
    "autofs4",
]
INIT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mkdir -p /dev /shared /changes /root
/busybox mount -t devtmpfs none /dev
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 root /shared
/busybox mount -t ext4 /dev/vda /changes
/busybox mkdir -p /changes/upper /changes/work
/busybox mount -t overlay -o lowerdir=/shared,upperdir=/changes/upper,workdir=/changes/work none /root
for place in proc:proc sysfs:sys devtmpfs:dev tmpfs:run; do
  /busybox mount -t ${{place%:*}} none /root/${{place#*:}}
done
exec /busybox switch_root /root {command}
"""


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def fetch_kernel(folder: Path) -> Path:
    package = output("apt-cache", "depends", "linux-image-amd64").partition("Depends:")[2].split()[0]
    output("apt-get", "download", package, cwd=folder)
    output("dpkg", "-x", next(folder.glob("*.deb")), folder)
    (folder / "lib").symlink_to("usr/lib")
    return next(folder.glob("boot/vmlinuz-*"))


def make_initramfs(folder: Path, version: str, command: Sequence[str], modules: Sequence[str]) -> Path:
    output("depmod", "-b", folder, version)
    needed = output("modprobe", "-d", folder, "-S", version, "--show-depends", "-a", *modules).splitlines()
    (files := folder / "initramfs").mkdir()
    for number, path in enumerate(
        dict.fromkeys(line.split()[1] for line in needed if line.startswith("insmod"))
    ):
        (files / f"{number:02}.ko").write_bytes(lzma.decompress(Path(path).read_bytes()))
    shutil.copy("/usr/bin/busybox", files)
    (files / "init").write_text(INIT.format(command=shlex.join(command)))
    (files / "init").chmod(0o755)
    names = "\n".join(path.name for path in files.iterdir()).encode()
    with (image := folder / "initramfs.cpio").open("wb") as file:
        subprocess.run(
            ["busybox", "cpio", "-o", "-H", "newc"], input=names, stdout=file, cwd=files, check=True
        )
    return image


def wire_up(nic: str) -> tuple[list[str], list[str]]:
    """Returns the commands that make the bridges, and QEMU's options. A hub has only one queue."""
    commands, options = ["sysctl -qw net.ipv6.conf.default.disable_ipv6=1"], []
    for wire, ends in enumerate([*zip(PORTS.values(), HOSTS.values(), strict=True), CABLED]):
        commands.append(f"ip link add wire{wire} mtu 9500 up type bridge mcast_snooping 0 ageing_time 0")
        for address in ends:
            name, device = f"end{address[-4:-2]}", "virtio-net-pci" if address in HOSTS.values() else nic
            has_queues = device == nic == "virtio-net-pci" and address not in HOSTS.values()
            commands.append(f"ip tuntap add {name} mode tap vnet_hdr {'multi_queue' * has_queues}")
            commands.append(f"ip link set {name} mtu 9500 master wire{wire} up")
            tap = f"tap,id={name},ifname={name},script=no,downscript=no"
            if has_queues:
                tap += f",queues={QUEUES}"
                device += f",mq=on,rss=on,vectors={2 * QUEUES + 2},iommu_platform=on,disable-legacy=on"
            options += ["-netdev", tap, "-device", f"{device},addr={address[-4:]},netdev={name},romfile="]
    return commands, options


def make_disk(path: Path) -> Path:
    """It holds what the guest changes in the folder, also across a reboot."""
    with path.open("wb") as file:
        file.truncate(2 << 30)
    output("busybox", "mke2fs", "-F", path)
    return path


def show_console(script: str) -> str:
    lines = []
    with subprocess.Popen(
        ["unshare", "--net", "sh", "-ec", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        errors="replace",
    ) as machine:
        for line in machine.stdout or []:
            print(line, end="", flush=True)
            lines.append(line)
    return "".join(lines)


def boot(
    root: Path, command: Sequence[str], nic: str, kernel_options: str, modules: Sequence[str] = ()
) -> bool:
    """Runs `command` as the guest's first process, and shows its console. It may reboot once."""
    with tempfile.TemporaryDirectory() as scratch:
        kernel = fetch_kernel(Path(scratch))
        version = kernel.name.removeprefix("vmlinuz-")
        image = make_initramfs(Path(scratch), version, command, [*MODULES, *modules])
        set_up, nics = wire_up(nic)
        qemu = shlex.split("qemu-system-x86_64 -machine q35 -accel tcg -cpu Nehalem,+pdpe1gb -smp 2 -m 4G")
        qemu += shlex.split(
            "-nodefaults -no-reboot -display none -serial stdio -device intel-iommu,intremap=on"
        )
        qemu += [
            "-virtfs",
            f"local,path={root},mount_tag=root,security_model=none,readonly=on,multidevs=remap",
        ]
        qemu += ["-drive", f"file={make_disk(Path(scratch) / 'disk')},format=raw,if=virtio,cache=unsafe"]
        qemu += ["-kernel", str(kernel), "-initrd", str(image), *nics]
        qemu += [
            "-append",
            f"console=ttyS0 quiet panic=-1 intel_iommu=on iommu=pt {GUEST_MARK} {kernel_options}",
        ]
        script = "; ".join([*set_up, shlex.join(["exec", "timeout", "--foreground", "1200", *qemu])])
        console = show_console(script)
        if REBOOTS in console:
            console = show_console(script)
    return PASSED in console
