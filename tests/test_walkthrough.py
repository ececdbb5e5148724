"""The walk-through's commands run, and print what the page shows."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from repositories import plain_environment  # noqa: F401

ROOT = Path(__file__).resolve().parent.parent
WITHOUT_FRAMEWORKS = """\
import sys
sys.modules.update(dict.fromkeys(["torch", "tensorflow", "keras", "tf_keras", "jax"]))
from ampfix.cli.main import main
main()
"""


def steps():
    """Each command, with the output below it, in which `...` stands for any text."""
    page = (ROOT / "docs" / "walkthrough.md").read_text("utf-8")
    session = "".join(re.findall(r"(?s)```console\n(.*?)```", page))
    return re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", session)


def test_the_commands_print_what_the_page_shows(tmp_path):
    folder = tmp_path / "ampfix"
    shutil.copytree(ROOT / "examples" / "demo", folder / "examples" / "demo")
    statuses = []
    for command, shown in steps():
        program, *args = shlex.split(command)
        if program == "cd":
            folder /= args[0]
            continue
        start = [sys.executable, "-c", WITHOUT_FRAMEWORKS] if program == "ampfix" else [program]
        done = subprocess.run(
            [*start, *args], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"$ {command}\n{done.stdout}"
        if program == "ampfix":
            statuses.append((args[0], done.returncode))
        else:
            assert done.returncode == 0, command
    assert statuses == [("check", 1), ("diff", 0), ("migrate", 0), ("pr", 0), ("check", 0)]
