"""Times each command on a terminal, for `speed.py --commands`.

Review answers yes to every question. The hook is `ampfix check` of the one file with the most
mentions of a framework. `pr` opens a pull request on the tests' stand-in for GitLab, on loopback,
whose own time is not counted.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import corpus
from scaling import IMPORTS, cell, hazard, many_functions, notebook
from timing import on_terminal

COLUMNS = ("check", "diff", "migrate", "migrate again", "review", "hook", "pr", "pr again")
_TESTS = Path(__file__).resolve().parent.parent / "tests"
_MODEL = """import keras


def build_{0}():
    return keras.Sequential([keras.layers.Dense({0} + 8), keras.layers.Dense(1)])


model = build_{0}()
model.compile(loss="mse")
"""


def _git(folder: Path, *arguments: str | Path, stdin: str = "") -> None:
    subprocess.run(["git", *arguments], cwd=folder, input=stdin.encode(), check=True)


def _many_files() -> dict[str, str]:
    """3,000 scripts in folders of 30, in a project that ruff formats. Every third has a fix."""
    texts = (
        IMPORTS if n % 3 else _MODEL.format(n) if n % 9 else IMPORTS + hazard(n)
        for n in range(3000)
    )
    scripts = {f"part{n // 30}/script{n}.py": text for n, text in enumerate(texts)}
    return scripts | {"pyproject.toml": "[tool.ruff]\n"}


def _large_notebook() -> dict[str, str]:
    """500 cells, a fix in every tenth, and 12 MB of logs."""
    sources = (f"x{n} = np.zeros({n})\n" if n % 10 else hazard(n) for n in range(500))
    return notebook([cell(IMPORTS), *(cell(source, 1200) for source in sources)])


def _add_history(folder: Path, commits: int) -> None:
    """Each commit changes one line of one file."""
    commit = "commit refs/heads/main\ncommitter A <a@example.invalid> {0} +0000\ndata 0\n"
    change = "M 100644 inline notes.txt\ndata <<END\n{0}\nEND\n"
    _git(
        folder,
        "fast-import",
        "--quiet",
        stdin="".join(map((commit + change).format, range(commits))),
    )


GENERATED: dict[str, tuple[Callable[[], dict[str, str]], int]] = {
    "one-file": (lambda: many_functions(1), 0),
    "3000-files": (_many_files, 0),
    "1000-findings": (lambda: many_functions(1000), 0),
    "large-notebook": (_large_notebook, 0),
    "50000-commits": (lambda: many_functions(1), 50_000),
}
"""The files of each repository, and the number of commits before them."""


def prepare(name: str, apps: Path | None, folder: Path) -> None:
    """Make a repository in `folder` with everything committed to the branch `main`."""
    files, commits = GENERATED.get(name, (dict, 0))
    if apps and name not in GENERATED:
        corpus.copy(apps / name, folder)
    for path, text in files().items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    _git(folder, "init", "--quiet")
    _git(folder, "symbolic-ref", "HEAD", "refs/heads/main")
    _git(folder, "config", "user.name", "Benchmark")
    _git(folder, "config", "user.email", "benchmark@example.invalid")
    _add_history(folder, commits)
    _git(folder, "add", "--all")
    _git(folder, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", "Add the code")


def _runs(ampfix: str, folder: Path, server: Path) -> Iterator[tuple[float, float]]:
    """For each of `COLUMNS`, its CPU seconds and its longest silence."""
    from forge_fakes import FakeGitLab

    def mentions(file: Path) -> int:
        return sum(map(file.read_bytes().count, (b"torch", b"keras")))

    changed = max(sorted([*folder.rglob("*.py"), *folder.rglob("*.ipynb")]), key=mentions)
    forge = FakeGitLab(server)
    with forge.server:
        project = f"{forge.create('project')}.git"
        _git(folder, "push", "--quiet", server / project, "main")
        pr = ("pr", "--forge", "gitlab", f"{forge.server.url}/{project}")
        environ = os.environ | {"AMPFIX_TOKEN": forge.token, "TERM": "xterm"}
        for arguments in (
            *(("check",), ("diff",), ("migrate",), ("migrate",)),
            ("migrate", "--interactive", "--branch", "reviewed"),
            *(("check", "--", str(changed)), pr, pr),
        ):
            cost, silence = on_terminal([ampfix, *arguments], folder, environ, b"y\n" * 100_000)
            yield cost.cpu, silence


def time_commands(ampfix: str, names: Sequence[str], apps: Path | None) -> None:
    sys.path.append(str(_TESTS))
    print("CPU seconds. Silence is the longest wait, in seconds, with nothing new on the screen.\n")
    print(f"| input | {' | '.join(COLUMNS)} | silence |\n|---|" + "--:|" * (len(COLUMNS) + 1))
    for name in names:
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as server:
            prepare(name, apps, folder := Path(scratch, name))
            times, silences = zip(*_runs(ampfix, folder, Path(server)), strict=True)
        cells = " | ".join(f"{seconds:.2f}" for seconds in times)
        silence, command = max(zip(silences, COLUMNS, strict=True))
        print(f"| {name} | {cells} | {silence:.1f} ({command}) |", flush=True)
