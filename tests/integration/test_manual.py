"""Keeps the manual in step with the programs."""

import re

import pytest

from harness.appliance import CHECKOUT
from support import Rig, run

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]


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
        for target, anchor in re.findall(r"\]\(([^):#]+)#?([^)]*)\)", page.read_text()):
            text = (page.parent / target).read_text().lower().replace(" ", "-")
            assert not anchor or f"#-{anchor}\n" in text, (page, target, anchor)
