"""The record of `verify --record`, and the way from migrated code back to the files on disk."""

import json
import subprocess
import sys

import pytest
from verify_support import write

from ampfix.errors import AmpfixError
from ampfix.settings import Observations
from ampfix.sources.discovery import discover
from ampfix.sources.source import Source
from ampfix.verify import record
from ampfix.verify.observed_dtypes import observations
from ampfix.verify.positions import ExecutedFile, ExecutedFiles

OBSERVED = Observations(
    {("src/a.py", 1, 5): frozenset({"float64", "int64"}), ("src/b.py", 1, 1): frozenset({"bool"})},
    {("src/a.py", 1, key): frozenset({"float64"}) for key in [(), (0, "x"), ("0",), (0,)]},
)


@pytest.fixture
def saved(tmp_path):
    write(tmp_path, {"src/a.py": "x = f()\n", "src/b.py": "g()\n"})
    file = tmp_path / "record.json"
    file.write_text(record.dumps(OBSERVED, discover([tmp_path])))
    return file


def test_a_record_reads_back_also_from_a_checkout_with_other_line_ends(tmp_path, saved):
    (tmp_path / "src/a.py").write_bytes(b"x = f()\r\n")
    assert record.load(saved, discover([tmp_path])) == (OBSERVED, [])


def test_a_record_reads_back_under_another_root(tmp_path, saved):
    observed, warnings = record.load(saved, discover([tmp_path / "src"]))
    assert (set(observed.conversions), warnings) == ({("a.py", 1, 5), ("b.py", 1, 1)}, [])


def test_only_a_changed_or_missing_file_is_ignored_with_a_warning(tmp_path, saved):
    write(tmp_path, {"src/a.py": "import f\nx = f()\n"})
    observed, [warning] = record.load(saved, discover([tmp_path]))
    assert observed == Observations({("src/b.py", 1, 1): {"bool"}})
    assert warning.startswith("src/a.py has changed")
    (tmp_path / "src/b.py").unlink()
    assert record.load(saved, discover([tmp_path]))[1][1].startswith("src/b.py is not here")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version 2"),
        ("ampfix-record", "other", "not a record"),
        ("{", "", "not a record"),
        ('"files"', '"filed"', "damaged"),
        ('"line": 1', '"line": "1"', "damaged"),
        ('"bool"', "[]", "damaged"),
        ('"key": []', '"key": "x"', "damaged"),
    ],
)
def test_a_bad_record_is_refused_with_the_cause(tmp_path, saved, old, new, cause):
    saved.write_text(saved.read_text().replace(old, new))
    with pytest.raises(AmpfixError, match=cause):
        record.load(saved, discover([tmp_path]))


def test_a_missing_record_is_refused(tmp_path):
    with pytest.raises(AmpfixError, match="cannot read"):
        record.load(tmp_path / "absent.json", discover([tmp_path]))


def test_reading_a_record_does_not_import_the_runner():
    code = "import json, sys, ampfix.verify.record; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"ampfix.engine", "ampfix.verify.runner", "libcst"} & set(modules)


BEFORE = """\
for x in data:
    set_policy("mixed")
    out = model(x)
    loss = f(out,
             y)
    loss.backward()
    optimizer.step()
"""
AFTER = """\
import torch
set_policy("mixed")
for x in data:
    with torch.autocast("cpu"):
        out = model(x.float())
        loss = f(out,
                 y)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
"""


@pytest.mark.parametrize(
    ("ran", "on_disk"), [(2, 2), (3, 1), (4, 3), (5, 3), (6, 4), (7, 5), (8, 6), (9, 7), (10, 7)]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_lines_map_back_through_moves_wraps_and_rewrites(ran, on_disk, ending):
    before, after = (text.replace("\n", ending).encode() for text in (BEFORE, AFTER))
    assert ExecutedFile(Source("a.py", before), after).line_on_disk(ran) == on_disk


def test_a_later_run_adds_what_the_original_missed_but_not_what_its_fixes_made(tmp_path):
    before = "class D:\n  def __getitem__(self, i):\n    return tensor(a), b, c\nx = tensor(d)\n"
    after = "import torch\n" + before.replace(" b,", " torch.as_tensor(b, dtype=f),")
    write(tmp_path, {"a.py": before})
    workspace = discover([tmp_path])

    def conversion(line, column, dtype):
        place = {"path": "a.py", "line": line, "end": [line, column], "order": column}
        return {"event": "conversion", "function": "tensor", "dtype": dtype} | place

    def field(key, dtype):
        return {"event": "field", "path": "a.py", "line": 3, "key": [key], "dtype": dtype}

    original = [conversion(4, 13, "float64")]
    migrated = [conversion(5, 13, dtype) for dtype in ("float32", "bfloat16", "int64")]
    migrated += [conversion(4, 20, "float32"), conversion(4, 49, "float64")]
    migrated += [field(1, "float32"), field(2, "float64")]
    seen = observations(
        [
            (original, ExecutedFiles(workspace, {})),
            (migrated, ExecutedFiles(workspace, {"a.py": after.encode()})),
        ]
    )
    assert seen.conversions == {("a.py", 4, 5): {"float64", "int64"}, ("a.py", 3, 12): {"float32"}}
    assert seen.fields == {("a.py", 2, (2,)): {"float64"}}
