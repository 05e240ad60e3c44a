"""Keeps the manual in step with the programs."""

import re

import pytest

from harness.appliance import CHECKOUT
from support import Rig, run

DOCS = CHECKOUT / "docs"
PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(DOCS.glob("*.md"))]


def test_the_settings_page_has_exactly_the_keys_that_the_code_takes():
    code = "".join(path.read_text() for path in (CHECKOUT / "src/config").glob("*.cpp"))
    tables = {
        name: set(re.findall(r'"(\w+)"', keys))
        for name, keys in re.findall(r'tables?\(\s*"(\w+)",\s*\{([^}]*)\}', code)
    }
    tunnels = re.findall(r'\{"(\w+)", &TunnelSettings', (CHECKOUT / "src/packet/parser.hpp").read_text())
    tables["balance"] = set(re.findall(r'"(\w+)"', re.search(r"Keys keys\{([^}]*)\}", code)[1]))
    tables["balance"] |= {f"{name}_ports" for name in tunnels}
    top = set(re.findall(r'"(\w+)"', re.search(r"Section::parse\(\s*text,\s*path,\s*\{([^}]*)\}", code)[1]))
    parts = ("top\n" + (DOCS / "settings.md").read_text()).split("\n## ")
    documented = {part.split()[0]: set(re.findall(r"(?m)^\| `(\w+)`", part)) for part in parts}
    assert documented == tables | {"top": top - set(tables)}


def test_the_counters_page_has_every_field_cause_and_metric(make):
    def keys_of(node):
        children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
        return set(node if isinstance(node, dict) else []).union(*map(keys_of, children))

    config = {
        "record": {"dir": "capture", "max_size": "9MiB"},
        "mirror": [{"devices": ["net_null5"]}],
        "rule": [{"action": "inspect"}],
    }
    status = Rig(make, model="mlx5", worker=[], bypass={"hardware": "auto"}, **config).settle()
    status["not_unwrapped"] = None  # normalize.md has its keys
    causes = re.search(r"cause_names[^;]*", (CHECKOUT / "src/packet/outcome.hpp").read_text())[0]
    metrics = set(re.findall(r'(?m)^    \{"(\w+)",', (CHECKOUT / "src/daemon/stats/metrics.cpp").read_text()))
    fields, _, metrics_table = (DOCS / "counters.md").read_text().partition("| From | Metrics |")
    assert (keys_of(status) | set(re.findall(r'"(\w+)"', causes))) - set(
        re.findall(r"`(\w+)`", fields)
    ) == set()
    assert set(re.findall(r"`(\w+)`", metrics_table)) == metrics


def test_the_runbook_has_a_row_with_a_command_for_each_condition(make):
    conditions = Rig(make, worker=[]).settle()["conditions"]
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \|.*\|(.*)\|$", (DOCS / "runbook.md").read_text()))
    assert set(rows) == set(conditions)
    assert [name for name, remedy in rows.items() if not re.search("`(idslbctl|systemctl) ", remedy)] == []


def test_idslbctl_has_each_command_and_option_of_the_runbook():
    commands = set(re.findall(r"idslbctl ([^`]+)`", (DOCS / "runbook.md").read_text()))
    assert commands
    for name, *arguments in map(str.split, commands):
        usage = run("idslbctl", name, "--help")
        assert usage.returncode == 0, name
        assert [word for word in arguments if word.startswith("-") and word not in usage.stdout] == []


def test_the_readme_leads_to_every_page():
    linked = "".join((CHECKOUT / page).read_text() for page in ("README.md", "docs/nics.md"))
    assert [page.name for page in DOCS.glob("*.md") if f"{page.name})" not in linked] == []


def examples():
    yield from (pytest.param(path.read_text(), id=path.name) for path in sorted(CHECKOUT.glob("conf/*.toml")))
    for page in PAGES:
        for text in re.findall(r"(?s)```toml\n(.*?)```", page.read_text()):
            yield pytest.param(text if "mode =" in text else 'mode = "ids"\n' + text, id=page.name)


@pytest.mark.parametrize("text", list(examples()))
def test_every_example_config_is_valid(tmp_path, text):
    (tmp_path / "sensor.toml").write_text(text)
    result = run("dpdk-ids-lb", "--config", tmp_path / "sensor.toml", "--check")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("program", ["dpdk-ids-lb", "idslbctl", "idslb-replay", "idslb-selftest"])
def test_each_man_page_has_every_option_and_command(program):
    usage = run(program, "--help").stdout
    page = (DOCS / f"man/{program}.8").read_text().replace("\\-", "-")
    assert [
        word for word in re.findall(r"(?m)--[a-z-]+|(?<=^  )[a-z][a-z-]+", usage) if word not in page
    ] == []


def test_completion_offers_commands_and_options():
    script = f". {CHECKOUT}/conf/completion.bash\n"
    script += 'for word in rel --wa; do _idslb_complete idslbctl $word x; echo "${COMPREPLY[@]}"; done'
    assert run("bash", "-c", script).stdout == "release reload reload-rules\n--watch\n"


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
            linked = page.parent / target if target else page
            text = linked.read_text().lower().replace(" ", "-").replace("?", "")
            assert not anchor or f"#-{anchor}\n" in text, (page, target, anchor)
