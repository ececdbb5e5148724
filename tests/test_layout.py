"""Edited code passes the formatter, linter and import sorter that the code passed before."""

import ast
import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from golden_pairs import PAIRS, write_tree

from ampfix import api
from ampfix.engine.layout import ruff as formatter
from ampfix.engine.layout.excerpts import Outline
from ampfix.engine.layout.styles import style_of
from ampfix.engine.layout.tools import Tools
from ampfix.sources.logical_lines import logical_lines
from ampfix.sources.source import Source

RUFF = Path(sys.executable).with_name("ruff")
HEAD = "import numpy as np\nimport torch\n\nmodel = torch.nn.Linear(4, 2)\n"
CALL = "model(torch.from_numpy(np.random.rand(3, 4)))"
NARROW = "[tool.ruff]\nline-length = 60\n"


def migrated(folder, files, **options):
    """The files after a migration, which a second one must leave alone."""
    write_tree(folder, {path: text.encode() for path, text in files.items()})
    settings = api.load_settings([folder], **options)
    api.analyse([folder], settings).write()
    assert not api.analyse([folder], settings).result.files
    return {path: (folder / path).read_bytes().decode() for path in files}


def ruff(folder, *arguments):
    command = [RUFF, *arguments, "--no-cache", "--quiet"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    "settings",
    [
        "line-length = 72\n",
        'indent-width = 2\nformat.quote-style = "single"\nlint.isort.force-single-line = true\n',
    ],
)
def test_every_golden_pair_stays_formatted(tmp_path, settings):
    def is_plain(pair):
        return not any(path.endswith((".toml", ".ipynb")) for path in pair.input)

    def complaints():
        arguments = ("check", "--select=I001,E501,F821", "--output-format=json")
        found = json.loads(ruff(tmp_path, *arguments))
        return {(entry["filename"], entry["code"]) for entry in found}

    pairs = [pair for pair in PAIRS if pair.changes and is_plain(pair)]
    for pair in pairs:
        write_tree(tmp_path / pair.name, pair.input | {"ruff.toml": settings.encode()})
    ruff(tmp_path, "check", "--select=I001", "--fix-only")
    ruff(tmp_path, "format")
    before = complaints()
    for pair in pairs:
        folder = tmp_path / pair.name
        output, _ = pair.migrate({p: (folder / p).read_bytes() for p in [*pair.input, "ruff.toml"]})
        write_tree(folder, output)
        assert not pair.enable or pair.migrate(output)[0] == output, pair.name
    assert ruff(tmp_path, "format", "--diff") == ""
    assert complaints() - before == set()


@pytest.mark.parametrize(
    ("path", "text", "width", "limit"),
    [
        ("pyproject.toml", "[tool.black]\nline_length = '100'", 100, 100),
        ("pyproject.toml", "[tool.black]\n[tool.ruff]\nline-length = 120", 88, 120),
        ("pyproject.toml", "[tool.ruff.lint.pycodestyle]\nmax-line-length = 99", 88, 99),
        ("pyproject.toml", "[tool.pylint.FORMAT]\nmax-line-length = 90", None, 90),
        ("pyproject.toml", "[tool.pylint.'MESSAGES CONTROL']\ndisable = 'x'", None, 100),
        ("pyproject.toml", "[tool.black\n", None, None),
        ("pyproject.toml", "[tool]\nblack = 3\n[tool.ruff]\nline-length = [1]", 88, 88),
        ("src/.ruff.toml", "extend = '../base-ruff.toml'", 110, 110),
        ("src/ruff.toml", "extend = 'ruff.toml'\nline-length = 70", 70, 70),
        ("other/ruff.toml", "line-length = 70", None, None),
        (".flake8", "\ufeff[flake8]\r\nmax_line_length=120  # wide\r\nexclude = a%b", None, 120),
        ("setup.cfg", "[flake8]\nexclude = build", None, 79),
        ("setup.cfg", "[flake8]\nextend-ignore =\n    E203,\n    E501", None, None),
        ("tox.ini", "[pycodestyle]\nmax-line-length = 95", None, 95),
        (".pylintrc", "[FORMAT]\nmax-line-length=80", None, 80),
        (".style.yapf", "[style]\nbased_on_style = google", None, 80),
        (".editorconfig", "[*]\nmax_line_length=80\n[*.{py,pyi}]\nmax_line_length=99", None, 99),
        (".editorconfig", "root = true\n[*.md]\nmax_line_length = 7", None, None),
        (".pre-commit-config.yaml", "repos: [{hooks: [{id: black, args: [-l, '79']}]}]", 79, 79),
        (".pre-commit-config.yaml", "repos: [{hooks: [{id: ruff-format}]}]", 88, 88),
        (".pre-commit-config.yaml", "repos: 3", None, None),
    ],
)
def test_the_line_length_is_read(path, text, width, limit):
    files = {"base-ruff.toml": "line-length = 110", path: text}
    tools = Tools({name: Source(name, content.encode()) for name, content in files.items()})
    style = style_of("src/pkg/a.py", tools, ())
    assert (style.width, style.limit) == (width, limit)


def test_only_the_edited_statement_is_formatted(tmp_path):
    rest = "".join(f"x{number} = {number}\n" for number in range(30)) + "odd = [ 1,2 ]\n"
    text = f"{HEAD}prediction = {CALL}\n{rest}".replace("\n", "\r\n")
    after = migrated(tmp_path, {"a.py": text, "pyproject.toml": NARROW})["a.py"]
    call = "model(\r\n    torch.from_numpy(np.random.rand(3, 4)).float()\r\n)"
    assert after == text.replace(CALL, call)


def test_a_file_with_no_formatter_or_limit_is_not_touched_up(tmp_path):
    text = f"{HEAD}{'p' * 40}={CALL}\n"
    assert migrated(tmp_path, {"a.py": text})["a.py"] == text.replace("4)))", "4)).float())")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y=f( {x} )", "y=f( {x}.float() )"),
        ("y=f({x}, 'aaaaaaaaaaaaaaaaaaaa')", "y=f({x}.float(),\n    'aaaaaaaaaaaaaaaaaaaa')"),
        ("y=f(\n  {x}, 'aaaaaaaaaaaaaaaaaaaa')", "y=f(\n  {x}.float(),\n  'aaaaaaaaaaaaaaaaaaaa')"),
        ("y=f({x}).g(1,\n{pad}2)", "y=f({x}.float()).g(1,\n{pad}        2)"),
        ("{long}=f({x})", "{long} = f(\n    {x}.float()\n)"),
        ("{long}=f({x}, 'it was too long')", "{long}=f({x}.float(), 'it was too long')"),
        ("{long}=f({x})  # noqa: E501", "{long}=f({x}.float())  # noqa: E501"),
    ],
)
def test_code_that_was_laid_out_by_hand(tmp_path, before, after):
    parts = {"x": "torch.from_numpy(a)", "pad": " " * 27, "long": "y" * 24}
    head = "import numpy as np\nimport torch\nf=torch.nn.Linear(4,2)\na=np.ones(4)\n"
    files = {"a.py": f"{head}{before.format(**parts)}\n", ".flake8": "[flake8]\nmax-line-length=50"}
    assert migrated(tmp_path, files)["a.py"] == f"{head}{after.format(**parts)}\n"


def test_a_long_file_shows_its_own_style(tmp_path):
    rest = "".join(f"x{number} = {number}\n" for number in range(40))
    files = {"a.py": f"{HEAD}{rest}{'p' * 36} = {CALL}\n"}
    assert migrated(tmp_path, files)["a.py"].endswith("4)).float()\n)\n")


def test_a_notebook_keeps_its_magics(tmp_path):
    sources = [f"%matplotlib inline\n{HEAD}", f"prediction = {CALL}", f"%time again = {CALL}"]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": s} for s in sources]
    notebook = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    after = migrated(tmp_path, {"a.ipynb": notebook, "pyproject.toml": NARROW})["a.ipynb"]
    assert [cell["source"] for cell in json.loads(after)["cells"]] == [
        sources[0],
        "prediction = model(\n    torch.from_numpy(np.random.rand(3, 4)).float()\n)",
        sources[2].replace("4)))", "4)).float())"),
    ]


@pytest.mark.parametrize("pragma", ["# noqa: F821", "# type: ignore[name-defined]"])
def test_a_pragma_stays_on_its_code_when_a_line_is_broken(tmp_path, pragma):
    files = {"a.py": f"{HEAD}result = {CALL[:-1]}, q)  {pragma}\n", "pyproject.toml": NARROW}
    after = migrated(tmp_path, files)["a.py"]
    assert next(line for line in after.split("\n") if " q" in line).endswith(pragma)
    assert ruff(tmp_path, "format", "--diff") == ""


def test_a_long_with_parses_on_the_oldest_python(tmp_path):
    body = f"with open('a') as f, g({CALL}):\n    pass\n".replace("'", '"')
    project = "[project]\nrequires-python = '>=3.8'\n[tool.ruff]\nline-length = 72\n"
    after = migrated(tmp_path, {"a.py": HEAD + body, "pyproject.toml": project})["a.py"]
    assert "with open" in after and max(map(len, after.split("\n"))) <= 72


def test_sorting_does_not_import_keras_before_it_is_configured(tmp_path):
    files = {
        "settings.py": 'import os\n\nos.environ["KERAS_BACKEND"] = "jax"\n',
        "nets.py": "import keras\n\nmodel = keras.Sequential([keras.layers.Dense(1)])\n",
        "train.py": dedent("""\
            import numpy as np

            import settings
            from nets import model

            model.compile(loss=lambda y_true, y_pred: (y_true - y_pred) ** 2)
            """),
        "ruff.toml": 'lint.select = ["I"]\n',
    }
    after = migrated(tmp_path, files)["train.py"]
    assert after.index("import settings") < after.index("import keras") < after.index("compile")
    assert ruff(tmp_path, "check") == "" and ast.parse(after)


def test_a_statement_laid_out_by_hand_stays_so_in_a_formatted_file(tmp_path):
    rest = "".join(f"x{number} = {number}\n" for number in range(9))
    text = f"{HEAD}{rest}y = [ {CALL} ]\n"
    after = migrated(tmp_path, {"a.py": text, "ruff.toml": ""})["a.py"]
    assert after == text.replace("4)))", "4)).float())")


def test_black_gets_the_parentheses_that_ruff_leaves_out(tmp_path):
    text = f"{HEAD}\n\ndef f():\n    return {CALL}, 1\n"
    files = {"a.py": text, "pyproject.toml": "[tool.black]\nline-length = 64\n"}
    assert migrated(tmp_path, files)["a.py"].endswith(".float()),\n        1,\n    )\n")


@pytest.mark.parametrize(
    ("head", "user", "kept"),
    [
        ("", "", "import torch\nfrom torch import nn\n"),
        ("import os\n", "", "import os\nimport torch\nfrom torch import float64, nn\n"),
        ("", "from train import float64\n", "import torch\nfrom torch import float64, nn\n"),
    ],
)
def test_an_import_goes_with_its_last_use(tmp_path, head, user, kept):
    body = "\nout = nn.Linear(4, 2)(torch.ones(4, dtype={}))\n"
    text = f"{head}import torch\nfrom torch import float64, nn\n{body.format('float64')}"
    files = migrated(tmp_path, {"train.py": text, "user.py": user})
    assert files["train.py"] == kept + body.format("torch.float32")


def test_many_files_are_formatted_by_one_process_as_each_would_be_alone(monkeypatch):
    codes = [b"x = [ 1,2 ]\n", b"def f(a):\n  return a\n", b"y = 'kept'\r\n"]
    options = {"line-length": 60, "format.quote-style": "preserve"}
    alone = [formatter.formatted(code, options) for code in codes]
    formatter.format_ahead((code, options) for code in [*codes, b"def ("])
    assert formatter.formatted(b"def (", options) is None
    formatter.format_ahead((code, options) for code in codes)
    monkeypatch.setattr(formatter, "_run", None)
    assert [formatter.formatted(code, options) for code in codes] == alone
    assert alone[0] == b"x = [1, 2]\n"


@pytest.mark.parametrize("switch", ["", "# fmt: off\n"])
def test_an_excerpt_holds_the_edited_statements_and_their_neighbours(switch):
    blocks = [
        "a = 1\n",
        "b = 2\n",
        "@cache\ndef c():\n    pass\n",
        "d = 4\n",
        "if e:\n    pass\nelse:\n    pass\n",
        "f = 6\n",
        "g = 7\n",
        "h = 8\n",
    ]
    code = (switch + "".join(blocks)).encode()
    edited = code.replace(b"d = 4", b"d = (\n    4)")
    excerpt = Outline(code, logical_lines(code)).excerpt(edited)
    kept = code if switch else "".join([blocks[0], *blocks[2:5], blocks[-1]]).encode()
    assert excerpt.before == kept
    assert excerpt.after == kept.replace(b"d = 4", b"d = (\n    4)")
    assert excerpt.shifts.before(excerpt.after.index(b"if e")) == edited.index(b"if e")
