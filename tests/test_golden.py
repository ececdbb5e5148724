"""Every golden pair gives exactly its expected files, and only once."""

import difflib
from dataclasses import replace

import pytest
from golden_pairs import PAIRS, RUNTIMES, assert_compiles, each, faults


def differences(expected, actual):
    def lines(files, path):
        return files.get(path, b"").decode(errors="backslashreplace").splitlines(keepends=True)

    return "".join(
        line
        for path in sorted(expected.keys() | actual.keys())
        for line in difflib.unified_diff(
            lines(expected, path), lines(actual, path), f"expected/{path}", f"actual/{path}", n=2
        )
    )


def assert_same(expected, actual, heading):
    if actual != expected:
        pytest.fail(f"{heading}\n{differences(expected, actual)}", pytrace=False)


def test_there_are_pairs_of_both_kinds():
    assert {bool(pair.changes) for pair in PAIRS} == {True, False}


@each(PAIRS)
def test_pair(pair, request):
    output, result = pair.migrate(pair.input)
    assert faults(result) == []
    if request.config.getoption("--update-golden"):
        pair.store(output)
    assert_same(pair.expected, output, f"{pair.name}: {pair.why}")
    assert_compiles(output)

    again, second = pair.migrate(output)
    assert faults(second) == []
    assert_same(output, again, "A second run changed the files again.")

    reports = [f"{f.place} {f.rule}: {f.message}" for f in result.findings if f.fix is None]
    assert len(reports) == pair.reports, "\n".join(["Report-only findings:", *reports])
    if pair.programs:
        assert {program.path: program.state for program in result.programs} == pair.programs
        later = {program.state for program in second.programs}
        assert later.isdisjoint(("enabled",)), "A second run must find them on already."


@each(PAIRS)
def test_pair_is_well_formed(pair):
    entries = {entry.name for entry in pair.folder.iterdir()} - {"__pycache__"}
    assert entries <= {"input", "expected", "case.toml", "check.py"}
    assert pair.input
    assert pair.folder.parent.name in pair.rules
    for path, data in pair.changes.items():
        assert pair.input[path] != data, f"expected/{path} is the same as its input"
    assert pair.check.exists() == bool(pair.runs_on), "check.py and runs_on go together"
    assert set(pair.runs_on) <= set(RUNTIMES)
    assert pair.before in ("fails", "passes")


@each(PAIRS)
def test_the_text_filters_hide_nothing(pair, monkeypatch):
    """A rule that starts in every file but the tests finds what it finds from its triggers."""
    from ampfix import api

    def everywhere(project):
        return [path for path in project.paths if not project.is_test(path)]

    def unfiltered(settings, choose=api.choose_rules):
        return [replace(rule, starts_in=everywhere) for rule in choose(settings)]

    _, filtered = pair.migrate(pair.input)
    monkeypatch.setattr(api, "choose_rules", unfiltered)
    assert pair.migrate(pair.input)[1].findings == filtered.findings
