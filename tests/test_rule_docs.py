"""The rules' own text: its examples run, and the reference and the README are made from it."""

import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest
from golden_pairs import PAIRS, read_tree
from support import after, migrate

import ampfix.codemods
from ampfix import api
from ampfix.api import built_in_rules

ROOT = Path(__file__).resolve().parent.parent
RULES = built_in_rules()
each_rule = pytest.mark.parametrize("rule", RULES, ids=[rule.name for rule in RULES])


def test_every_rule_module_is_registered_under_its_own_name():
    found = pkgutil.walk_packages(ampfix.codemods.__path__, "ampfix.codemods.")
    homes = ("ampfix.codemods", "ampfix.codemods.keras", "ampfix.codemods.torch")
    names = [m.name for m in found if m.name.rpartition(".")[0] in homes and m.name not in homes]
    names.remove("ampfix.codemods.registry")
    rules = {name.rpartition(".")[2]: importlib.import_module(name).RULE for name in names}
    assert rules == {rule.name.replace("-", "_"): rule for rule in RULES}


@each_rule
def test_rule_is_explained_and_has_pairs_of_both_kinds(rule):
    assert rule.summary and rule.why and rule.section("Declines")
    pairs = [pair for pair in PAIRS if pair.folder.parent.name == rule.name]
    assert {bool(pair.changes or pair.reports) for pair in pairs} == {True, False}


@each_rule
def test_example(rule, tmp_path):
    if rule.fixes:
        enable = "bfloat16" if rule.name == api.ENABLE_RULE else None
        target = {"torch": "2.4"} if rule.name == "amp-api" else {}
        result = migrate(rule.section("Before") + "\n", rule.name, enable=enable, target=target)
        assert after(result) == rule.section("After") + "\n"
        return
    example = rule.section("Example") + "\n"
    (
        tmp_path / ("kernel.cu" if rule.survey and "AT_DISPATCH" in example else "main.py")
    ).write_text(example)
    settings = api.load_settings([tmp_path], select=[rule.name])
    result = api.analyse([tmp_path], settings).result
    assert {(finding.rule, finding.fix) for finding in result.findings} == {(rule.name, None)}


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "rule_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](RULES), (
        "run: python scripts/rule_reference.py"
    )


def test_the_readme_shows_what_the_demo_does():
    files = {path: data.decode() for path, data in read_tree(ROOT / "examples" / "demo").items()}
    result = migrate(files)
    assert [change.rule for change in result.change_sets] == [
        "hoist-policy",
        "pin-output",
        "cast-loss",
        "scatter-rank",
        "from-numpy",
    ]
    before = "".join(files.values()).splitlines()
    migrated = "".join(after(result, path) for path in files).splitlines()
    shown = re.findall(r"```diff\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[-1]
    for line in filter(str.strip, shown.splitlines()):
        assert (line[1:] in before, line[1:] in migrated) == (line[0] != "+", line[0] != "-"), line


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
