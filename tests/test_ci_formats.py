"""The formats of `check` for CI."""

import json
from urllib.parse import unquote

import pytest
from fetched_tools import fetched
from jsonschema import Draft4Validator
from saved_forms import jupyter

from ampfix.cli.ci_formats import github, gitlab, markdown, sarif
from ampfix.results import Evidence, Finding, Place, Result, Skipped
from ampfix.rule import Rule
from ampfix.sources.source import Source

RULES = [Rule(name, f"Do {name}.\n\nBecause.", lambda *_: ()) for name in ("first", "second")]
ODD = "a, b: 100% 模型\n::error::x.py"
RESULT = Result(
    (
        Finding("second", Place("a.py", 3, 9), "bad", "safe", (Evidence(Place("b.py", 1), "why"),)),
        Finding("first", Place("n.ipynb", 2, 4, cell=7), "{0} in layers[0](x)"),
        Finding("first", Place(ODD, 1), "50%\n::error::\x1b[2J", "unsafe"),
    ),
    (),
    (Skipped("old\udcff.py", "Python 2"),),
    4,
)


def show(path):
    return f"sub/{path}"


@pytest.mark.tools
@pytest.mark.parametrize("result", [RESULT, Result((), (), (), 0)], ids=["findings", "clean"])
def test_sarif_is_valid(result):
    validator = Draft4Validator(json.loads(fetched("sarif-2.1.0.json").read_bytes()))
    log = json.loads(sarif(result, RULES, show))
    validator.validate(log)
    assert not validator.is_valid(log | {"version": "2"})


def test_sarif_places_each_finding():
    [run] = json.loads(sarif(RESULT, RULES, show))["runs"]
    plain, notebook, odd = run["results"]
    assert run["tool"]["driver"]["rules"][plain["ruleIndex"]]["id"] == plain["ruleId"] == "second"
    assert plain["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "sub/a.py"},
        "region": {"startLine": 3, "startColumn": 9},
    }
    assert plain["relatedLocations"][0]["message"] == {"text": "why"}
    assert notebook["locations"][0]["physicalLocation"]["region"]["startLine"] == 1
    assert notebook["message"]["text"] == r"Cell 7, line 2: {{0}} in layers\[0\](x)"
    uri = odd["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert unquote(uri) == show(ODD) and uri.isascii() and not set(uri) & set(" :\n")
    [note] = run["invocations"][0]["toolExecutionNotifications"]
    assert note["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "sub/old%FF.py"


def test_annotations_are_one_line_each_whatever_the_names():
    assert github(RESULT, show).splitlines() == [
        "::warning file=sub/a.py,line=3,col=9,title=ampfix (second)::"
        "bad%0Asub/b.py:1: why%0A`ampfix migrate` fixes this.",
        "::warning file=sub/n.ipynb,line=1,col=1,title=ampfix (first)::"
        "Cell 7, line 2: {0} in layers[0](x)%0AThere is no automatic fix.",
        "::warning file=sub/a%2C b%3A 100%25 模型%0A%3A%3Aerror%3A%3Ax.py,line=1,col=1,"
        "title=ampfix (first)::50%25%0A::error::\\x1b[2J%0A"
        "`ampfix migrate --unsafe` has a likely fix.",
        "::notice file=sub/old\\xff.py,title=ampfix (skipped)::Python 2",
    ]


def test_findings_in_a_notebook_have_their_own_fingerprints_which_outlast_a_move():
    def fingerprints(*cells):
        source = Source("n.ipynb", jupyter(*cells))
        offsets = [n for n in range(len(source.code)) if source.code.startswith(b"f(", n)]
        result = Result(tuple(Finding("first", source.place(n), "m") for n in offsets), (), (), 1)
        [run] = json.loads(sarif(result, RULES, show, source.line_at))["runs"]
        return [row["partialFingerprints"]["primaryLocationLineHash"] for row in run["results"]]

    before = fingerprints("f(a)", "f(b)\nf(b)")
    assert len(set(before)) == 3
    assert fingerprints("f(new)", "", "%%time\nx = 1\nf(a)", "f(b)", "f(b)")[1:] == before


def test_a_code_quality_report_has_what_gitlab_requires():
    issues = json.loads(gitlab(RESULT, show, lambda place: b""))
    assert len({issue.pop("fingerprint") for issue in issues}) == 4
    assert issues[0] == {
        "check_name": "ampfix/second",
        "description": "bad `ampfix migrate` fixes this.",
        "severity": "major",
        "location": {"path": "sub/a.py", "lines": {"begin": 3}},
    }
    assert issues[1]["description"].startswith("Cell 7, line 2: ")
    assert (issues[3]["description"], issues[3]["severity"]) == ("Skipped: Python 2", "info")


def test_a_file_name_in_a_job_summary_is_no_command_when_it_is_printed():
    result = Result((Finding("first", Place("##[error]a.py", 1), "bad"),), (), (), 1)
    assert "#[error]a.py" in (text := markdown(result, show)) and "##[" not in text


def test_a_job_summary_has_a_line_for_each_finding_and_fits():
    lines = markdown(RESULT, show).splitlines()
    assert lines[:2] == ["## ampfix: 3 findings in 4 files read", "1 file not read in full."]
    assert [line.split("`")[1] for line in lines if line.startswith("- ")] == [
        "sub/a.py:3",
        "sub/n.ipynb:cell 7:2",
        "sub/a, b: 100% 模型\\n::error::x.py:1",
        "sub/old\\xff.py",
    ]
    many = Result((Finding("first", Place("a.py", 1), "x" * 900),) * 1500, (), (), 1)
    text = markdown(many, show)
    assert len(text.encode()) < 2**20 and text.endswith("lists everything.\n")
