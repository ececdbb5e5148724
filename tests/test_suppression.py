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
