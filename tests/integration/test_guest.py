"""The scripts that run in QEMU."""

import pytest

from guest import inside


def test_a_guest_script_does_nothing_outside_the_guest(monkeypatch, tmp_path):
    # Should the check break, this machine must still stay on.
    monkeypatch.setattr(inside, "SYSRQ", tmp_path / "sysrq")
    with pytest.raises(SystemExit, match="Run tools/test-qemu"):
        inside.run_and_power_off((tmp_path / "ran").touch)
    assert not any(tmp_path.iterdir())
