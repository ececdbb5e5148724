"""The published accuracy figures are only as good as the code that counts them."""

import importlib
import json
from pathlib import Path

import pytest


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parent.parent / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize(
    ("code", "erased", "starts"),
    [
        ("x = from_numpy(a).view(1).float().to(d)", "x = from_numpy(a).view(1).to(d)", [(1, 5)]),
        (
            "é = t.from_numpy(a).float(), t.from_numpy(b).long(), t.from_numpy(c).float()",
            "é = t.from_numpy(a), t.from_numpy(b).long(), t.from_numpy(c)",
            [(1, 5), (1, 46)],
        ),
        ("%cd x\n(from_numpy(a)\n  .float())", "%cd x\n(from_numpy(a)\n  )", [(2, 2)]),
        ("net(from_numpy(a)).float()", "net(from_numpy(a)).float()", []),
        ("# from_numpy(a).float()", "# from_numpy(a).float()", []),
    ],
)
def test_only_casts_in_the_chain_are_erased(benchmark, code, erased, starts):
    assert benchmark("erasure").erase_in_code(code.encode(), "float") == (erased.encode(), starts)


def test_cells_are_counted_with_markdown_and_broken_ones_are_named(benchmark, tmp_path):
    sources = [
        ("markdown", "from_numpy"),
        ("code", "from_numpy(a).long()"),
        ("code", "from_numpy("),
    ]
    cells = [{"cell_type": kind, "source": [text]} for kind, text in sources]
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": cells}))
    erasure = benchmark("erasure")
    assert erasure.erase(tmp_path, "long") == (
        [erasure.Site("n.ipynb", 2, 1, 1)],
        ["n.ipynb:cell 3"],
    )
    assert json.loads((tmp_path / "n.ipynb").read_text())["cells"][1]["source"] == ["from_numpy(a)"]


def test_only_safe_fixes_count_towards_recall(benchmark):
    accuracy = benchmark("accuracy")
    kinds = ["required", "required", "required", "optional", "refuse"]
    labels = {accuracy.Line("a.py", None, n, "pin-output"): kind for n, kind in enumerate(kinds, 1)}
    findings = [
        {"path": "a.py", "cell": None, "line": n, "rule": "pin-output", "fix": fix, "message": "m"}
        for n, fix in {1: "safe", 2: "unsafe", 4: "safe", 5: "safe", 6: "safe", 7: None}.items()
    ]
    counts, misses, doubts = accuracy.score_labels("p", labels, findings)
    assert (counts["required"], counts["wanted"]) == (1, 3)
    assert misses == [
        "missed p/a.py:2 pin-output: unsafe: m",
        "missed p/a.py:3 pin-output: nothing",
    ]
    assert doubts == [
        "safe fix at refuse site p/a.py:5 pin-output: m",
        "safe fix at unlabelled site p/a.py:6 pin-output: m",
    ]


def test_labels_name_pinned_projects_and_each_site_once(benchmark):
    accuracy, corpus = benchmark("accuracy"), benchmark("corpus")
    labels = accuracy.read_labels()
    assert labels.keys() <= {*corpus.LIBRARIES, *(app.name for app in corpus.APPLICATIONS)}
    kinds = [label for sites in labels.values() for label in sites.values()]
    assert set(kinds) == {"required", "optional", "refuse"}
    assert len(kinds) == len(accuracy.LABELS.read_bytes().splitlines()) - 1
