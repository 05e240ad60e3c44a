"""A release of Suricata that the plugin was not compared with, and the tool that compares one."""

import hashlib
import re

import pytest

from harness.appliance import BUILD, CHECKOUT
from harness.frames import Conversation
from harness.releases import REVIEWED, installed_release, is_new_release, reviewed_releases
from review_suricata import Refusal, compare, mirrored_files, show_changes
from support import ATTACK, Rig, run
from test_fast_lane import tls_download


def start_without_the_setting(make, **suricata):
    def make_plain(*arguments, **config):
        appliance = make(*arguments, **config)
        appliance.config["suricata"].pop("fast_lane", None)
        appliance.configure()
        return appliance

    return Rig(make_plain, ATTACK, mode="inline-ids", suricata=suricata)


def download(rig, port):
    return rig.send(*tls_download(Conversation(client_port=port, server_port=443)))


def test_by_default_the_lane_is_on_exactly_if_the_release_is_listed(make):
    status = download(start_without_the_setting(make), 2000)
    assert status["conditions"]["suricata_unreviewed"] == is_new_release()
    assert (status["fast_lane"]["packets"] == 0) == is_new_release()


def test_on_another_release_the_lane_is_off_and_health_says_so_until_the_config_chooses(make, tmp_path):
    listed = f"compared with Suricata {' '.join(reviewed_releases())} ".encode()
    plugin = (BUILD / "idslb-suricata.so").read_bytes()
    assert plugin.count(listed) == 1
    (tmp_path / "other.so").write_bytes(plugin.replace(listed, listed.replace(b" 8.", b" 7.")))
    rig = start_without_the_setting(make, plugin=tmp_path / "other.so")

    status = download(rig, 2000)
    assert (status["fast_lane"]["setting"], status["fast_lane"]["packets"]) == ("off", 0)
    assert (status["health"]["state"], status["conditions"]["suricata_unreviewed"]) == ("degraded", True)
    (problem,) = status["health"]["problems"]
    assert f"Suricata {installed_release()}" in problem
    assert [feature for feature, _, _ in mirrored_files(REVIEWED) if feature not in problem] == []

    for choice in ("off", "on"):
        rig.appliance.configure(suricata={"fast_lane": choice})
        rig.appliance.ask("reload")
        assert rig.appliance.status()["health"]["state"] == "ok"
    rig.appliance.ask("restart-workers", "--drain", "1s")
    status = download(rig, 2001)
    assert status["fast_lane"]["packets"] >= 35
    assert not status["conditions"]["suricata_unreviewed"]


def test_the_readme_and_the_package_name_the_compared_releases():
    releases = reviewed_releases()
    limits = (CHECKOUT / "README.md").read_text()
    assert [release for release in releases if f"Suricata {release}" not in limits] == []
    packaged = re.findall(
        r"(?m)^Package: dpdk-ids-lb-suricata-(.*)", (CHECKOUT / "debian/control").read_text()
    )
    assert packaged == releases[-1:]


def test_every_file_of_suricata_that_the_plugins_comments_name_is_listed():
    own = {path.name for path in (CHECKOUT / "plugins").rglob("*.c")}
    listed = {name.rpartition("/")[2] for _, name, _ in mirrored_files(REVIEWED)}
    named = {
        name
        for path in (CHECKOUT / "plugins/suricata/internals").rglob("*.[ch]")
        for name in re.findall(r"(?<![\w.>-])[a-z][\w-]+\.(?:c|rs)\b(?![(.\[-])", path.read_text())
    }
    assert "flow-worker.c" in named
    assert named - own - listed == set()


def write_source(folder, release, **files):
    (folder / "src").mkdir(parents=True)
    (folder / "configure.ac").write_text(f"    AC_INIT([suricata],[{release}])\n")
    for name, text in files.items():
        (folder / f"src/{name}.c").write_text(text)
    return folder


def listing_text(releases, flow, log):
    flow_line, log_line = (
        f"{hashlib.sha256(text.encode()).hexdigest()}  src/{name}.c\n"
        for name, text in (("flow", flow), ("log", log))
    )
    return f"# A note.\nreleases: {releases}\n\n[lane]\n{flow_line}\n[logs]\n{flow_line}{log_line}"


@pytest.fixture
def listing(tmp_path):
    (path := tmp_path / "reviewed.txt").write_text(listing_text("7.9.0", "before\n", "same\n"))
    return path


def test_the_tool_shows_each_changed_file_with_its_features_and_its_lines(listing, tmp_path, capsys):
    old = write_source(tmp_path / "old", "7.9.0", flow="before\n", log="same\n")
    new = write_source(tmp_path / "new", "7.9.1", flow="after\n", log="same\n")
    show_changes(listing, new, old)
    text = capsys.readouterr().out
    assert text.startswith(
        "Mirrored files that differ between Suricata 7.9.0 and 7.9.1: 1\n  src/flow.c: lane, logs\n"
    )
    assert text.endswith("\n-before\n+after\n")
    with pytest.raises(Refusal, match=r"must be the source of 7\.9\.0"):
        show_changes(listing, new, new)


def test_the_tool_lists_a_release_only_when_asked_and_once_the_comparison_has_passed(listing, tmp_path):
    before = listing.read_text()
    new = write_source(tmp_path / "new", installed_release(), flow="after\n", log="same\n")
    refused = [
        (new, "false", "failed"),
        (write_source(tmp_path / "other", "7.9.1", flow="", log=""), "true", "the tests would run"),
        (write_source(tmp_path / "moved", installed_release(), flow=""), "true", "has no src/log.c"),
        (tmp_path, "true", "is not Suricata's source"),
    ]
    for source, comparison, cause in refused:
        with pytest.raises(Refusal, match=cause):
            compare(listing, source, [comparison], accepts=True)
    compare(listing, new, ["true"], accepts=False)
    assert listing.read_text() == before

    compare(listing, new, ["true"], accepts=True)
    assert listing.read_text() == listing_text(f"7.9.0 {installed_release()}", "after\n", "same\n")


def test_the_tool_names_a_bad_line_of_the_list(listing):
    listing.write_text(listing.read_text() + "src/new.c\n")
    with pytest.raises(Refusal, match=r"reviewed\.txt:10: "):
        list(mirrored_files(listing))


def test_the_tool_finds_every_mirrored_file_gone_from_an_empty_source(tmp_path):
    result = run(CHECKOUT / "tools/review-suricata", "--show", "--source", write_source(tmp_path, "8.0.99"))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(" (gone): ") == len({name for _, name, _ in mirrored_files(REVIEWED)})
