import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.appliance import CHECKOUT, Appliance
from harness.frames import UDP, read_pcap
from harness.network import Network
from support import edge_mix


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make(tmp_path, cleanup):
    """Makes appliances that end with the test."""
    made = []

    def make_appliance(*arguments, **config):
        folder = tmp_path / str(len(list(tmp_path.glob("[0-9]*"))))
        made.append(cleanup.enter_context(Appliance(folder, *arguments, **config)))
        return made[-1]

    yield make_appliance
    # A worker that is cut off by mistake is started again, so its test would not notice.
    for appliance in made:
        if appliance.process and not any("--nonsense-after" in helper.args for helper in appliance.helpers):
            assert "out of turn" not in appliance.stderr()


@pytest.fixture
def network(cleanup):
    return cleanup.enter_context(Network())


@pytest.fixture
def inline(make, network):
    """Starts an appliance between a client and a web server."""

    def start(rules="", wait=True, **config):
        network.serve()
        return make(rules, network.sensor, port=network.ports, **config).start(wait)

    return start


@pytest.fixture
def corpus():
    folder = CHECKOUT.parent / "shared/corpus"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"there is no {folder}")
    return folder


@pytest.fixture
def public_folder():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def quic_handshake(tmp_path_factory):
    frames = read_pcap(edge_mix(tmp_path_factory.mktemp("edge") / "edge.pcap", 8))
    return [
        (frame[34:36] == b"\1\xbb", frame[42:])
        for frame in frames
        if frame[23] == UDP and b"\1\xbb" in (frame[34:36], frame[36:38])
    ][:4]
