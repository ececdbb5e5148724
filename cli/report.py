"""Findings as text and as JSON."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ampfix.api import Run
from ampfix.cli import terminal
from ampfix.cli.summary import Tally
from ampfix.cli.terminal import style
from ampfix.results import Finding, Place, Severity, Skipped

ShowPath = Callable[[str], str]

_LEVELS = {
    "safe": ("safe fix", "green"),
    "unsafe": ("unsafe fix", "yellow"),
    None: ("left for you", "red"),
}
_SEVERITIES: dict[Severity, str] = {
    "crash": "Will crash",
    "wrong-numbers": "Will give wrong numbers",
    "advisable": "Advisable",
}
_CITATION = re.compile(r"(?::cell \d+)?:\d+")


def _where(place: Place, show_path: ShowPath) -> str:
    return str(replace(place, path=show_path(place.path)))


def describe(finding: Finding, show_path: ShowPath) -> Iterator[str]:
    """The lines for one finding: its place and rule, its message, its evidence."""
    place = f"{_where(finding.place, show_path)}:{finding.place.column}:"
    level, colour = _LEVELS[finding.fix]
    yield f"{style(place, bold=True)} {style(finding.rule, 'cyan')} {style(f'[{level}]', colour)}"
    note = " The fix changes float32 results." if finding.changes_float32 else ""
    yield from terminal.wrap(terminal.relocated(finding, show_path).message + note, "  ")
    for item in finding.evidence:
        text = f"{_where(item.place, show_path)}: {item.note}"
        yield from (style(line, dim=True) for line in terminal.wrap(text, "    ", "      "))


def as_text(findings: Sequence[Finding], show_path: ShowPath) -> Iterator[str]:
    """The worst come first. Reports that differ only in their places are one entry."""
    for severity, heading in _SEVERITIES.items():
        entries: dict[object, list[Finding]] = defaultdict(list)
        for finding in (finding for finding in findings if finding.severity == severity):
            entries[finding if finding.fix else _wording(finding)].append(finding)
        if entries:
            count = sum(map(len, entries.values()))
            yield from (style(f"{heading} ({count:,})", bold=True, underline=True), "")
        for first, *repeats in entries.values():
            yield from describe(first, show_path)
            if repeats:
                places = ", ".join(_where(finding.place, show_path) for finding in repeats)
                yield from terminal.wrap(f"Likewise at {places}", "  ", "    ")
            yield ""


def _wording(finding: Finding) -> tuple[str, str]:
    message = _CITATION.sub("", finding.message)
    for path in sorted(finding.cited, key=len, reverse=True):
        message = message.replace(path, "")
    return finding.rule, message


def as_json(run: Run, show_path: ShowPath) -> str:
    def listed(entries: Sequence[Skipped]) -> list[dict[str, str]]:
        return [{"path": show_path(entry.path), "reason": entry.reason} for entry in entries]

    result, tally = run.result, Tally.of(run)
    document = {
        "version": 1,
        "findings": [_finding(finding, show_path) for finding in result.findings],
        "programs": [
            {"path": show_path(program.path), "state": program.state, "message": program.message}
            for program in result.programs
        ],
        "skipped": listed(result.skipped),
        "passed_over": listed(run.workspace.passed_over),
        "ready": run.is_complete and not (result.findings or run.known),
        "summary": {
            "analysed": result.analysed,
            "fixed": len(tally.fixed),
            "unsafe": len(tally.unsafe),
            "left": len(tally.left) + len(tally.declined),
            **({"known": len(run.known)} if run.known else {}),
            "files_left_out": len(run.workspace.left_out),
            "rules_not_run": run.unchecked_rules,
        },
    }
    return json.dumps(document, indent=2)


def _finding(finding: Finding, show_path: ShowPath) -> dict[str, Any]:
    def located(place: Place) -> dict[str, Any]:
        path = show_path(place.path)
        return {"path": path, "line": place.line, "column": place.column, "cell": place.cell}

    return {
        "rule": finding.rule,
        **located(finding.place),
        "message": finding.message,
        "fix": finding.fix,
        "severity": finding.severity,
        "evidence": [{**located(item.place), "note": item.note} for item in finding.evidence],
        "applied": finding.applied,
        "changes_float32": finding.changes_float32,
    }
