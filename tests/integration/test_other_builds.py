"""The plugin and a Suricata that differ in CAPTURE_OFFLOAD. tools/test-plain-suricata tries the real one."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness.appliance import BUILD
from harness.frames import Conversation, write_pcap
from support import ATTACK, run


@pytest.mark.slow
def test_the_plugin_builds_without_capture_offload_and_then_refuses_a_suricata_that_has_it(make, tmp_path):
    headers = shutil.copytree(os.environ["IDSLB_SURICATA_HEADERS"], tmp_path / "headers")
    autoconf = Path(headers) / "autoconf.h"
    autoconf.write_text(re.sub("#define CAPTURE_OFFLOAD.*", "", autoconf.read_text()))
    entries = [
        entry
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if "plugins/suricata" in entry["file"]
    ]
    options = [
        word
        for word in shlex.split(entries[0]["command"])
        if word.startswith(("-I", "-D", "-m", "-std", "-W"))
    ]
    libraries = run("pkg-config", "--cflags", "--libs", "libdpdk", "libhs", check=True).stdout.split()
    sources = [entry["file"] for entry in entries]
    plugin = tmp_path / "plugin.so"
    build = run(
        "cc",
        "-shared",
        "-fPIC",
        "-o",
        plugin,
        "-isystem",
        headers,
        *options,
        *sources,
        "src/libidslb-client.a",
        *libraries,
        cwd=BUILD,
        timeout=300,
    )
    assert build.returncode == 0, build.stderr

    capture = write_pcap(tmp_path / "in.pcap", Conversation().http("/"))
    result = make(ATTACK, suricata={"plugin": plugin}).run("--read", capture)
    assert (result.returncode != 0, "built without CAPTURE_OFFLOAD" in result.stderr) == (True, True)
