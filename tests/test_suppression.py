"""Comments that silence rules, as people type them."""

import pytest
from repositories import DATA, write

from ampfix import api


def run(folder, comment, **options):
    write(folder, {"a.py": DATA.replace("3)))", f"3)))  {comment}")})
    return api.analyse([folder], api.load_settings([folder], **options))


@pytest.mark.parametrize(
    "comment",
    [
        "#AMPFIX: Ignore [from-numpy]",
        "# type: ignore # ampfix: ignore[pin-output from-numpy] as it is saved",
        "# ampfix: ignore['from-numpy']",
        "# ampfix: ignore[from-numpy",
        "# ampfix: disable=from-numpy",
        "# ampfix: disable=from-numpy -- as it is saved",
        "# ampfix: noqa",
        "# ampfix: skip_file",
    ],
)
def test_other_spellings_are_understood(tmp_path, comment):
    done = run(tmp_path, comment)
    assert (done.result.findings, done.warnings) == ((), ())


@pytest.mark.parametrize("comment", ["# ampfix: ignore[pin-output]", "# ampfix: ignored this"])
def test_a_rule_that_does_not_run_is_still_known_and_prose_is_no_directive(tmp_path, comment):
    done = run(tmp_path, comment, select=["from-numpy"])
    assert (list(done.result.files), done.warnings) == (["a.py"], ())


def test_an_unknown_name_gets_the_nearest_and_its_line_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = run(tmp_path, "# ampfix: ignore[from_numpy]")
    [warning] = done.warnings
    assert warning.startswith("a.py:5: ") and warning.endswith("did you mean 'from-numpy'?")
    assert done.result.files == {}


@pytest.mark.parametrize("directive", ["off", "ingore[from-numpy]", "ignore-line  # noqa"])
def test_an_unknown_directive_gets_a_warning_and_its_line_is_left(tmp_path, directive):
    done = run(tmp_path, f"# ampfix: {directive}")
    [warning] = done.warnings
    assert "a.py:5: left alone" in warning and "ignore[RULE]" in warning
    assert done.result.files == {}


def test_a_broken_notebook_is_only_listed_when_enabling(tmp_path):
    write(tmp_path, {"b.ipynb": "{"})
    done = run(tmp_path, "", enable="bfloat16")
    assert [entry.path for entry in done.result.skipped] == ["b.ipynb"]
    assert list(done.result.files) == ["a.py"]
