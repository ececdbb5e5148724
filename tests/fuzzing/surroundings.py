"""What a program's edits land in: its style of imports, its formatter, and its other runners.

None of these changes what the program computes.
"""

import ast
import random
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

RUFF = Path(sys.executable).with_name("ruff")
_PACKAGES = {
    "torch": "import torch",
    "tf": "import tensorflow as tf",
    "keras": "import keras",
}
_RUNNERS = {
    "traced": "model = torch.fx.symbolic_trace(model)",
    "scripted": "model = torch.jit.script(model)",
    "meta": "return model.to('meta')(torch.rand(4, 4, device='meta')).shape",
}
_TOOLS = (
    ("ruff.toml", "line-length = {}\nlint.select = ['E', 'F', 'I']\n"),
    ("pyproject.toml", "[tool.black]\nline-length = {}\n[tool.isort]\nprofile = 'black'\n"),
    (".flake8", "[flake8]\nmax-line-length = {}\n"),
    (".editorconfig", "[*.py]\nmax_line_length = {}\n"),
)


def _uses(text, name):
    return re.search(rf"(?<![\w.]){name}\.(?!\w* import)", text) is not None


def _aliased(text, name, line):
    text = re.sub(rf"(?<![\w.]){name}\.", f"the_{name}.", text)
    return text.replace(f"{line}\n", f"import {line.split()[1]} as the_{name}\n")


def _optional(text, name, line):
    return text.replace(f"{line}\n", f"try:\n    {line}\nexcept ImportError:\n    {name} = None\n")


def _by_member(text, name, line):
    """`from torch import eye`, so that the package itself has no name."""
    members = sorted({*re.findall(rf"(?<![\w.]){name}\.(\w+)", text)})
    listed = ", ".join(f"{member} as {name}_{member}" for member in members)
    text = re.sub(rf"(?<![\w.]){name}\.", f"{name}_", text)
    return text.replace(f"{line}\n", f"from {line.split()[1]} import {listed}\n" * bool(members))


def _local(text, name, line):
    """For type checkers at the top, and in each function that needs it."""
    rows = text.split("\n")
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    outside = [row for row in rows if not row.startswith(" ")]
    if _uses("\n".join(outside), name):
        return text
    for first, function in sorted(((f.body[0].lineno, f) for f in functions), reverse=True):
        if _uses(ast.unparse(function), name):
            rows.insert(first - 1, " " * function.body[0].col_offset + line)
    guarded = f"from typing import TYPE_CHECKING\n\nif TYPE_CHECKING:\n    {line}"
    return "\n".join(guarded if row == line else row for row in rows)


def _starred(text, name, line):
    """NumPy's `max`, `min` and `sum` take the place of Python's."""
    return text.replace(f"{line}\n", f"{line}\nfrom numpy import *\n")


def _with_imports(text, draw):
    for name, line in _PACKAGES.items():
        if f"{line}\n" in text and draw.random() < 0.6:
            text = draw.choice((_aliased, _optional, _by_member, _local, _starred))(
                text, name, line
            )
    return text


def _with_runner(program, runner):
    """One more way to run the model, which the edits must not spoil if it worked."""
    branch = f"    if precision == {runner!r}:\n        {_RUNNERS[runner]}\n"
    main = program.files["main.py"].replace("    model = Net()\n", f"    model = Net()\n{branch}")
    files = program.files | {"main.py": main}
    return replace(program, files=files, precisions=(*program.precisions, runner))


def ruff(text, width, *arguments):
    command = [
        RUFF,
        *arguments,
        "--isolated",
        "--no-cache",
        "--quiet",
        f"--line-length={width}",
        "-",
    ]
    return subprocess.run(command, input=text, capture_output=True, text=True).stdout


def surrounded(program, seed):
    draw = random.Random(f"surroundings {seed}")
    is_seen = "    model = Net()\n" in program.files["main.py"] and not program.is_library
    if "import torch\n" in program.files["main.py"] and is_seen and draw.random() < 0.5:
        program = _with_runner(program, draw.choice(sorted(_RUNNERS)))
    if draw.random() < 0.6:
        files = {path: _with_imports(text, draw) for path, text in program.files.items()}
        program = replace(program, files=files)
    if draw.random() < 0.4:
        width, (path, settings) = draw.choice((79, 88, 100)), draw.choice(_TOOLS)
        files = {name: ruff(text, width, "format") for name, text in program.files.items()}
        program = replace(program, files=files, width=width, tools={path: settings.format(width)})
    return program


def layout_fault(program, files):
    """What the program's formatter would now change, if anything."""
    for path, text in files.items() if program.width else ():
        if text != program.files[path] and ruff(text, program.width, "format") != text:
            return f"the formatter would change {path}"
    return ""
