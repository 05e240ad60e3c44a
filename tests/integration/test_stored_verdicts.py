"""A restart of the appliance forgets no verdict."""

import pytest

from harness.appliance import CHECKOUT, unique_name
from harness.frames import UDP, Conversation
from support import ATTACK, Rig, fill, holds, small_disk

PASS = {"worker_down": "pass"}


def stored(appliance, count):
    appliance.wait_until(lambda status: status["verdicts"]["stored"] == count, f"{count} stored verdicts")


def restart(appliance, crashes=True):
    if crashes:
        appliance.process.kill()
        appliance.process.wait()
    else:
        appliance.stop()
    appliance.start()


@pytest.mark.parametrize("crashes", [True, False])
def test_dropped_attacks_stay_dropped_until_they_are_released_or_allowed(inline, network, crashes):
    appliance = inline(ATTACK, failure=PASS)
    for port in (8080, 8081, 8082, 8083):
        network.serve_keep_alive(port)
    harmless, kept, released, allowed = (network.connect(1, port) for port in (8080, 8081, 8082, 8083))
    for attacker in (kept, released, allowed):
        attacker.order("get", "/attack", 100)
    stored(appliance, 3)

    # With no signature left, only the stored verdict can stop what the clients send again.
    (appliance.folder / "test.rules").write_text(ATTACK.replace("/attack", "/other"))
    restart(appliance, crashes)
    appliance.wait_until(lambda status: status["flows"]["blocked"] == 3, "the attacks to be sent again")
    assert harmless.get("/") == [5]
    assert appliance.ask("release", "port 8082")["flows"] == 1
    assert appliance.ask("allow", "port 8083", "--sid", "1", "--for", "1h")["flows"] == 1
    assert appliance.status()["verdicts"]["stored"] == 1
    restart(appliance)
    assert (released.answer(), allowed.answer()) == ([5], [5])
    assert appliance.status()["verdicts"] == {"stored": 1, "left_out": 0}


def test_a_stored_verdict_holds_with_no_worker_and_is_released_before_its_first_packet(make, tmp_path):
    name = unique_name("t")
    sample = (CHECKOUT / "tests/data/verdicts-1/default.verdicts").read_text()
    (tmp_path / f"{name}.verdicts").write_text(sample + "00000000 {}\n")
    rig = Rig(make, worker=False, failure=PASS, name=name, state_dir=tmp_path)
    appliance = rig.appliance
    assert "line 8 is damaged. 4 verdicts were read" in appliance.stderr()
    assert appliance.ask("release", "port 22")["flows"] == 1
    status = rig.send(Conversation().send(b"data"), Conversation(client_port=40001).send(b"data"))
    assert (status["outcomes"]["blocked"], status["outcomes"]["missed"]) == (1, 1)
    assert status["verdicts"]["stored"] == 3


def test_a_full_disk_is_reported_and_the_verdicts_are_stored_once_there_is_room(make, tmp_path, cleanup):
    disk = small_disk(tmp_path, cleanup)
    rig = Rig(make, worker=False, failure=PASS, state_dir=disk)
    flow = Conversation("fd00::1", "fd00::2", protocol=UDP)
    rig.send(flow.send(b"data"))
    filler = fill(disk)
    rig.appliance.ask("block", "udp")
    status = holds(rig.appliance, "verdicts_unsaved")
    assert "No space left" in " ".join(status["health"]["problems"])
    filler.unlink()
    holds(rig.appliance, "verdicts_unsaved", False)

    rig.appliance.configure(state_dir=tmp_path / "moved")
    rig.appliance.ask("reload")
    rig.appliance.wait_until(lambda _: not list(disk.glob("*.verdicts")), "the file to move")
    rig.appliance.stop()
    rig = Rig(make, worker=False, failure=PASS, name=rig.appliance.name, state_dir=tmp_path / "moved")
    assert rig.send(flow.send(b"data"))["outcomes"]["blocked"] == 1
