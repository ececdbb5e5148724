"""`check --format sarif` and `--format github`."""

import json
from urllib.parse import unquote

import pytest
from fetched_tools import fetched
from jsonschema import Draft4Validator

from ampfix.cli.ci_formats import github, sarif
from ampfix.results import Evidence, Finding, Place, Result, Skipped
from ampfix.rule import Rule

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
