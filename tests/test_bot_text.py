"""The pull request's text."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from ampfix.bot import marker
from ampfix.bot.declined import MAX_KEYS, Declined, Keys
from ampfix.bot.markdown import prose
from ampfix.bot.text import MAX_BYTES, Description, keep_ticks
from ampfix.forges.protocol import PullRequest
from ampfix.results import ChangeSet, Evidence, FileChange, Finding, Place, Result, Skipped
from ampfix.settings import Settings
from ampfix.sources.source import Source
from ampfix.sources.workspace import Workspace

FILES = "https://forge.example/o/r/blob/abc/"
FIXED = Finding(
    "from-numpy",
    Place("src/data.py", 14),
    "float64 reaches a layer",
    "safe",
    (Evidence(Place("model.py", 30), "the layer"),),
    applied=True,
)
LEFT = Finding("pure-half", Place("train.ipynb", 2, cell=5), "The model is cast whole")
EMPTY = Workspace(Path(), {}, frozenset())
AWKWARD = [
    "@everyone",
    "a\n/close\n/merge",
    "a\r/close",
    "a\u2028/close",
    "fixes #1 !2 GH-3 o/r#4 ~bug %v1 $5 &6",
    "`@everyone",
    "` @everyone `",
    "``` @everyone ` x ``",
    "](https://elsewhere.example) [x](https://elsewhere.example) ![i](x)",
    "www.elsewhere.example me@elsewhere.example",
    "<img src=x> <!-- </details> &#64;everyone",
    "\n<!-- ampfix base=0 text=0 changes=forged -->\n",
    "**bold** _it_ ~~x~~ :tada: $`x`$ a|b \\",
    "\x1b[2J\x00\u202e\udcff",
]


def body(*findings, skipped=(), workspace=EMPTY, changes=frozenset({"abc"}), **options):
    change_sets = [
        ChangeSet(
            rule,
            "Cast the data",
            "NumPy makes\nfloat64.",
            tuple(f for f in findings if f.applied and f.rule == rule),
            {f.place.path: FileChange(b"a", b"b") for f in findings if f.rule == rule},
        )
        for rule in dict.fromkeys(f.rule for f in findings if f.applied)
    ]
    result = Result(findings, tuple(change_sets), tuple(skipped), 3)
    return Description(result, workspace, Settings(**options), lambda path: FILES + path).body(
        marker.Marker("abc", changes=changes)
    )


def test_it_says_what_changed_why_and_what_is_left():
    text = body(FIXED, LEFT, skipped=[Skipped("old.py", "Python 2")])
    assert "1 change in 1 file" in text
    assert (
        "### `from-numpy`: Cast the data\n\nNumPy makes float64.\n\n"
        + f"- [`src/data.py:14`]({FILES}src/data.py#L14): float64 reaches a layer\n"
        + f"  - [`model.py:30`]({FILES}model.py#L30): the layer\n"
    ) in text
    assert f"- [ ] [`train.ipynb:cell 5:2`]({FILES}train.ipynb) (`pure-half`): The model" in text
    assert "- `old.py`: Python 2" in text


def test_it_says_what_was_left_out_on_purpose():
    assert "## Skipped\n\nNothing. ampfix read 3 files." in body(FIXED)
    workspace = replace(EMPTY, passed_over=(Skipped("lib/", "vendored"),), left_out={"a.py"})
    text = body(FIXED, workspace=workspace, select=("from-numpy",), ignore=("pure-half",))
    for words in ("`lib/`: vendored", "out 1 file", "selected: `from-numpy`", "off: `pure-half`"):
        assert words in text
    assert "Nothing." not in text


def test_it_says_whether_float32_results_change():
    assert "**No.**" in body(FIXED, replace(LEFT, changes_float32=True))
    changing = body(FIXED, replace(FIXED, changes_float32=True))
    assert "**Yes**, in 1 place (under `from-numpy`)" in changing
    assert changing.count("**Changes float32 results.**") == 1
    unsafe = body(replace(FIXED, fix="unsafe"))
    assert "**Probably not.** Check the 1 change marked unsafe" in unsafe


def test_it_says_whether_mixed_precision_is_switched_on():
    assert "precision on** (float16)" in body(replace(FIXED, rule="enable-amp"), enable="float16")
    assert "adds no switch" in body(FIXED, enable="float16")


def test_code_in_a_message_is_set_as_code():
    message = "float64 from np.random.rand (data.py:12) reaches `self.fc(x, y)`, a layer."
    expected = "float64 from `np.random.rand (data.py:12)` reaches `self.fc(x, y)`, a layer."
    assert prose(message) == expected


def shape(text):
    """What a renderer makes of the text: its blocks, its links, and its prose's punctuation."""
    blocks, links, marks = [], [], set()
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text):
        blocks.append(token.type)
        for child in token.children or ():
            if child.type == "text":
                marks |= set(re.findall(r"[^\w ,.;:?()'\"-]|\w\.\w|:\w+:|_|\w-\d", child.content))
            elif child.type == "link_open":
                links.append(child.attrs["href"].startswith(FILES))
            elif child.type != "code_inline":
                blocks.append(child.type)
    return blocks, links, marks


@pytest.mark.parametrize("awkward", AWKWARD, ids=ascii)
def test_names_and_code_stay_text(awkward):
    def around(words):
        place = Place(f"{words}.py", 1)
        fixed = replace(FIXED, place=place, message=words, evidence=(Evidence(place, words),))
        left = replace(LEFT, place=place, message=f"see ({words}) and `{words}`, {words}")
        return body(fixed, left, skipped=[Skipped(words, words)])

    text = around(awkward)
    assert shape(text) == shape(around("plain"))
    assert not re.search(r"^\s*/", text, re.MULTILINE)
    assert not re.search(r"#\d", text)
    assert all(c == "\n" or c == "\u2060" or c.isprintable() for c in text)
    assert marker.read(text).changes == {"abc"}


@pytest.mark.parametrize("rules", [1, 25, 600])
def test_a_huge_result_fits_and_says_what_it_leaves_out(rules):
    findings = [
        replace(FIXED, rule=f"rule-{n % rules}", place=Place(f"模型/{n}.py", 1), message="数" * 200)
        for n in range(600)
    ]
    changes = frozenset(f"{n:010x}" for n in range(MAX_KEYS))
    text = body(*findings, *[LEFT] * 500, skipped=[Skipped("a.py", "x" * 9999)], changes=changes)
    assert len(text.encode()) <= MAX_BYTES
    assert marker.read(text).changes == changes
    assert "more: `ampfix check` lists them" in text
    if rules < 100:
        assert text.count("### ") == rules
        assert "- [ ] " in text and "## Skipped" in text


def test_ticks_survive_when_lines_move():
    other = replace(LEFT, message="Another hazard")
    old = body(FIXED, LEFT, other).replace("- [ ]", "- [x]", 1).replace("\n", "\r\n")
    moved = replace(LEFT, place=replace(LEFT.place, line=9))
    new = keep_ticks(old, body(FIXED, other, moved))
    assert re.findall(r"- \[(.)\] .*: (\w+)", new) == [(" ", "Another"), ("x", "The")]
    assert marker.read(old) is not None


def keys_for(**files):
    sources = {f"{name}.py": Source(f"{name}.py", data) for name, data in files.items()}
    return Keys(Workspace(Path(), sources, frozenset(sources)))


def at(path, line):
    return replace(FIXED, place=Place(path, line))


def pull(number, state, changes):
    text = "" if changes is None else str(marker.Marker("abc", "", changes))
    return PullRequest(number, "", state, "main", text, ())


def test_a_declined_change_is_known_after_its_line_moves():
    closed = pull(1, "closed", keys_for(a=b"f(x)\n").to_record([at("a.py", 1)]))
    declined = Declined([closed], keys_for(a=b"g(x)\nif y:\n    f( x )\n", b=b"f(x)\n"))
    found = [declined.where(f) for f in (at("a.py", 3), at("a.py", 1), at("b.py", 1))]
    assert found == [closed, None, None]


def test_too_many_changes_are_remembered_by_file():
    keys = keys_for(a=b"".join(b"f(%d)\n" % n for n in range(2000)), b=b"f(0)\n")
    recorded = keys.to_record(at("a.py", line) for line in range(1, 2000))
    declined = Declined([pull(1, "closed", recorded)], keys)
    assert len(recorded) == 1
    assert declined.where(at("a.py", 7)) and not declined.where(at("b.py", 1))


def test_a_closed_request_without_a_marker_declines_everything_until_the_next_one():
    keys, closed = keys_for(a=b"f(x)\n"), pull(1, "closed", None)
    assert Declined([closed], keys).where(at("a.py", 1)) == closed
    assert not Declined([closed, pull(2, "open", frozenset())], keys).where(at("a.py", 1))
