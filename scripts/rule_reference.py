"""Write docs/rules.md from the rules' own text: `python scripts/rule_reference.py`."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from ampfix import api
from ampfix.rule import Rule

PAGE = Path(__file__).resolve().parent.parent / "docs" / "rules.md"

_HEAD = """\
# Rules

<!-- Made by scripts/rule_reference.py from the docstrings in codemods/. Edit those. -->

The rules run, and are committed, in this order. `ampfix rules NAME` prints the same text. The tests
run every example on this page.

| Level | Meaning | Applied |
|---|---|---|
| safe | The source shows the hazard, and nothing in it needs the old dtype or shape | by default |
| unsafe | Probably right, but a fact is unknown, such as a data file's dtype | with `--unsafe` |
| report | A real hazard whose fix is the owner's choice; the message gives the choices | never |

| Rule | Does | Kind |
|---|---|---|"""


def _kind(rule: Rule) -> str:
    kind = "fixes" if rule.fixes else "reports"
    if rule.name == api.ENABLE_RULE:
        return f"{kind}, with `--enable`"
    return kind if rule.default else f"{kind}, with `--select`"


def _section(rule: Rule) -> Iterator[str]:
    yield from (f"## {rule.name}", f"{rule.summary}.", rule.why)
    for heading in ("Before", "After", "Example"):
        if code := rule.section(heading):
            yield from (f"{heading}:", f"```python\n{code}\n```")
    if declines := rule.section("Declines"):
        yield textwrap.fill(f"**Declines.** {declines}", 100, break_on_hyphens=False)


def page(rules: Sequence[Rule]) -> str:
    rows = (f"| [`{rule.name}`](#{rule.name}) | {rule.summary} | {_kind(rule)} |" for rule in rules)
    sections = (paragraph for rule in rules for paragraph in _section(rule))
    return "\n\n".join(["\n".join([_HEAD, *rows]), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(api.built_in_rules()), encoding="utf-8")
