"""`ampfix rules`."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from ampfix import api, config
from ampfix.cli import options, terminal
from ampfix.cli.terminal import printable, style
from ampfix.errors import AmpfixError
from ampfix.rule import Rule

_SECTIONS = {"Before": "red", "After": "green", "Example": "yellow", "Declines": None}


@click.command()
@click.argument("name", required=False)
@options.plugin
def rules(name: str | None, plugins: tuple[Path, ...]) -> None:
    """List the rules, or explain the one called NAME."""
    known = {rule.name: rule for rule in (*api.built_in_rules(), *api.load_plugins(plugins))}
    if name is not None and name not in known:
        raise AmpfixError(config.unknown("rule", name, known))
    terminal.echo("\n".join(_listing([*known.values()]) if name is None else _page(known[name])))


def _condition(rule: Rule) -> str:
    if rule.name == api.ENABLE_RULE:
        return "only with --enable"
    return "" if rule.default else "only with --select"


def _listing(known: Sequence[Rule]) -> Iterator[str]:
    margin = " " * (max((len(rule.name) for rule in known), default=0) + 4)
    for heading, fixes in (("Rules that fix", True), ("Rules that only report", False)):
        if not (group := [rule for rule in known if rule.fixes == fixes]):
            continue
        yield style(heading, bold=True)
        for rule in group:
            condition = _condition(rule)
            text = rule.summary + f" ({condition})" * bool(condition)
            lines = "\n".join(terminal.wrap(text, margin))
            yield f"  {style(rule.name, 'cyan')}{lines[len(rule.name) + 2 :]}"
        yield ""
    yield f"`{style('ampfix rules NAME', 'cyan')}` explains one."


def _page(rule: Rule) -> Iterator[str]:
    yield from (style(line, bold=True) for line in terminal.wrap(f"{rule.name}: {rule.summary}"))
    if notes := [note for note in (_condition(rule), "" if rule.fixes else "reports only") if note]:
        yield f"({'; '.join(notes)})"
    yield from _prose(rule.why, "")
    for heading, colour in _SECTIONS.items():
        if text := rule.section(heading):
            yield from ("", style(f"{heading}:", colour, bold=True))
            if colour:
                yield textwrap.indent(printable(text, keep="\n\t"), "    ")
            else:
                yield from list(_prose(text, "    "))[1:]


def _prose(text: str, indent: str) -> Iterator[str]:
    """Paragraphs and list items, wrapped anew for this terminal, each paragraph after a gap."""
    for paragraph in filter(None, re.split(r"\n\s*\n", text)):
        yield ""
        for item in re.split(r"\n\s*(?=[-*] )", paragraph):
            hang = indent + "  " * item.startswith(("- ", "* "))
            yield from terminal.wrap(" ".join(item.split()), indent, hang, always=True)
