"""Findings in the forms that CI systems read: SARIF 2.1.0, GitHub's workflow commands and job
summaries, and GitLab's code-quality report.

They address lines of a file, which a notebook's cells are not. A finding in a notebook sits on
the file's first line, and its message names the cell.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from ampfix import __version__
from ampfix.bot.markdown import code, prose
from ampfix.cli.terminal import plural, without_log_commands
from ampfix.escaping import printable
from ampfix.results import Finding, Place, Result
from ampfix.rule import Rule

ShowPath = Callable[[str], str]
LineAt = Callable[[Place], bytes]

_MAX_SUMMARY_BYTES = 900_000
"""GitHub drops a job summary of more than a megabyte."""

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_ADVICE = {
    "safe": "`ampfix migrate` fixes this.",
    "unsafe": "`ampfix migrate --unsafe` has a likely fix.",
    None: "There is no automatic fix.",
}
_SEVERITY = {"safe": "major", "unsafe": "minor", None: "major"}


def _fingerprinted(result: Result, line_at: LineAt) -> Iterator[tuple[Finding, str]]:
    """Each finding, with a name that no other has and that stays when its line or cell moves."""
    seen: Counter[str] = Counter()
    for finding in result.findings:
        key = ascii((finding.rule, finding.place.path, b"".join(line_at(finding.place).split())))
        seen[key] += 1
        yield finding, sha256(f"{key}{seen[key]}".encode()).hexdigest()[:32]


def sarif(
    result: Result, rules: Sequence[Rule], show_path: ShowPath, line_at: LineAt = lambda _: b""
) -> str:
    index = {rule.name: number for number, rule in enumerate(rules)}
    notifications = [
        {
            "level": "warning",
            "message": _message(printable(f"Skipped: {skipped.reason}")),
            "locations": [{"physicalLocation": _artifact(show_path(skipped.path))}],
        }
        for skipped in result.skipped
    ]
    driver = {"name": "ampfix", "version": __version__, "rules": [_rule(rule) for rule in rules]}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [
            _result(finding, fingerprint, index.get(finding.rule, -1), show_path)
            for finding, fingerprint in _fingerprinted(result, line_at)
        ],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: Rule) -> dict[str, Any]:
    why = " ".join(rule.why.split()) or rule.summary
    return {
        "id": rule.name,
        "shortDescription": _message(rule.summary),
        "fullDescription": _message(why),
        "help": _message(f"{why}\n\n`ampfix rules {rule.name}` shows an example."),
        "defaultConfiguration": {"level": "warning"},
    }


def _result(
    finding: Finding, fingerprint: str, rule_index: int, show_path: ShowPath
) -> dict[str, Any]:
    fingerprints = {"ampfix/v1": fingerprint}
    if finding.place.cell is not None:
        # GitHub goes by this key alone. Its upload action fills it in from the file's line, which
        # is right for a script, but the same for every finding of a notebook.
        fingerprints["primaryLocationLineHash"] = fingerprint
    related = [
        {"id": number, **_location(item.place, show_path), "message": _say(item.place, item.note)}
        for number, item in enumerate(finding.evidence, 1)
    ]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": "warning",
        "message": _say(finding.place, finding.message),
        "locations": [_location(finding.place, show_path)],
        "relatedLocations": related,
        "partialFingerprints": fingerprints,
        "properties": {"fix": finding.fix, "cell": finding.place.cell},
    }


def _location(place: Place, show_path: ShowPath) -> dict[str, Any]:
    line, column = _position(place)
    region = {"startLine": line, "startColumn": column}
    return {"physicalLocation": {**_artifact(show_path(place.path)), "region": region}}


def _artifact(path: str) -> dict[str, Any]:
    return {"artifactLocation": {"uri": quote(os.fsencode(path))}}


def _say(place: Place, text: str) -> dict[str, str]:
    return _message(printable(_in_cell(place, text)))


def _message(text: str) -> dict[str, str]:
    """In SARIF, `{0}` is a placeholder and `layers[0](x)` would be a link."""
    if "](" in text:
        text = re.sub(r"[][\\]", r"\\\g<0>", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def github(result: Result, show_path: ShowPath) -> str:
    """One annotation for each finding and each skipped file."""
    commands = []
    for finding in result.findings:
        lines = [_in_cell(finding.place, finding.message)]
        for item in finding.evidence:
            where = Place(show_path(item.place.path), item.place.line, cell=item.place.cell)
            lines.append(f"{where}: {item.note}")
        lines.append(_ADVICE[finding.fix])
        line, column = _position(finding.place)
        path, title = show_path(finding.place.path), f"ampfix ({finding.rule})"
        commands.append(_command("warning", lines, file=path, line=line, col=column, title=title))
    for skipped in result.skipped:
        path = show_path(skipped.path)
        commands.append(_command("notice", [skipped.reason], file=path, title="ampfix (skipped)"))
    return "".join(commands)


def gitlab(result: Result, show_path: ShowPath, line_at: LineAt) -> str:
    """One code-quality issue for each finding and each skipped file."""

    def issue(name: str, text: str, severity: str, place: Place, fingerprint: str) -> object:
        return {
            "check_name": f"ampfix/{name}",
            "description": printable(_in_cell(place, text)),
            "severity": severity,
            "fingerprint": fingerprint,
            "location": {"path": show_path(place.path), "lines": {"begin": _position(place)[0]}},
        }

    issues = [
        issue(f.rule, f"{f.message} {_ADVICE[f.fix]}", _SEVERITY[f.fix], f.place, fingerprint)
        for f, fingerprint in _fingerprinted(result, line_at)
    ]
    for entry in result.skipped:
        fingerprint = sha256(ascii((entry.path, entry.reason)).encode()).hexdigest()[:32]
        text = f"Skipped: {entry.reason}"
        issues.append(issue("skipped", text, "info", Place(entry.path, 1), fingerprint))
    return json.dumps(issues, indent=2) + "\n"


def markdown(result: Result, show_path: ShowPath) -> str:
    """A job summary. Unlike annotations, of which GitHub shows ten, it lists every finding."""
    counts = f"{plural(len(result.findings), 'finding')} in {plural(result.analysed, 'file')} read"
    lines = [f"## ampfix: {counts}", ""]
    for finding in result.findings:
        where = code(str(replace(finding.place, path=show_path(finding.place.path))))
        words = f"{prose(finding.message)} {_ADVICE[finding.fix]}"
        lines.append(f"- {where} ({code(finding.rule)}): {words}")
    if result.skipped:
        lines.insert(
            1, f"{plural(len({s.path for s in result.skipped}), 'file')} not read in full."
        )
        lines += ["", "### Skipped", ""]
        lines += [f"- {code(show_path(s.path))}: {prose(s.reason)}" for s in result.skipped]
    text = without_log_commands("\n".join(lines)).encode()
    if len(text) > _MAX_SUMMARY_BYTES:
        text = text[:_MAX_SUMMARY_BYTES].rpartition(b"\n")[0]
        text += b"\n\nThe rest does not fit here: `ampfix check` lists everything."
    return text.decode() + "\n"


def _command(name: str, lines: Sequence[str], **properties: str | int) -> str:
    pairs = ",".join(
        f"{key}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{name} {pairs}::{'%0A'.join(map(_escape, lines))}\n"


def _escape(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _position(place: Place) -> tuple[int, int]:
    return (place.line, place.column) if place.cell is None else (1, 1)


def _in_cell(place: Place, text: str) -> str:
    return text if place.cell is None else f"Cell {place.cell}, line {place.line}: {text}"
