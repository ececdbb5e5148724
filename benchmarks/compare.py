"""Compares the findings of two versions of ampfix on the corpus.

A version is a git revision of this repository, or `.` for the work tree. Both run in this
interpreter's environment. The findings of a revision are kept in the corpus folder, so that only
the work tree is run again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpus

ROOT = Path(__file__).resolve().parent.parent
Findings = dict[tuple[str, str], tuple[str, str]]
"""The level and the message, by rule and place."""


def git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    return sys.exit(done.stderr.decode().strip()) if done.returncode else done.stdout


def check(tree: Path, project: Path) -> str:
    """The JSON that the ampfix in `tree` prints for a copy of `project`."""
    command = [sys.executable, "-P", "-m", "ampfix", "check", "--format", "json"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = corpus.copy(project, Path(scratch, project.name))
        environment = os.environ | {"PYTHONPATH": str(tree / "src")}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode > 1 or not done.stdout:
        sys.exit(f"ampfix exited {done.returncode} on {project.name}:\n{done.stderr[-2000:]}")
    return done.stdout


def report_of(version: str, project: Path, kept: Path) -> Any:
    if version == ".":
        return json.loads(check(ROOT, project))
    commit = git("rev-parse", "--verify", f"{version}^{{commit}}").decode().strip()
    file = kept / commit / f"{project.name}.json"
    if not file.exists():
        with tempfile.TemporaryDirectory() as tree:
            archive = git("archive", commit, "src", "cli", "codemods")
            subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
            printed = check(Path(tree), project)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(printed)
    return json.loads(file.read_text())


def findings_in(report: Any) -> Findings:
    found = {}
    for finding in report["findings"]:
        cell = f":cell {finding['cell']}" if finding["cell"] else ""
        place = f"{finding['path']}{cell}:{finding['line']}:{finding['column']}"
        found[finding["rule"], place] = finding["fix"] or "report", finding["message"]
    return found


def differences(old: Findings, new: Findings) -> Iterator[tuple[str, str, str, str]]:
    """The rule, the change of level, the place and the message of each finding that differs."""
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key, ("none", "")), new.get(key, ("none", ""))
        if before[0] != after[0]:
            yield key[0], f"{before[0]} -> {after[0]}", key[1], after[1] or before[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW", nargs="?", default=".")
    corpus.add_folder_option(parser)
    parser.add_argument("--apps", type=Path, metavar="DIR", help="the clones of the applications")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these projects alone")
    parser.add_argument("--list", action="store_true", help="print every difference")
    args = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return not args.only or name in args.only

    projects = [corpus.library(name, args.corpus) for name in corpus.LIBRARIES if is_wanted(name)]
    apps = corpus.APPLICATIONS if args.apps else ()
    projects += (corpus.application(app, args.apps) for app in apps if is_wanted(app.name))
    if not projects:
        parser.error("no project of the corpus is chosen")
    kinds: Counter[tuple[str, str]] = Counter()
    for project in projects:
        old, new = (report_of(v, project, args.corpus / "findings") for v in (args.old, args.new))
        changed = list(differences(findings_in(old), findings_in(new)))
        counts = (f"{len(old[key])} -> {len(new[key])} {key}" for key in ("findings", "skipped"))
        print(f"{project.name}: {', '.join(counts)}, {len(changed)} differ", flush=True)
        for rule, change, place, message in changed:
            kinds[rule, change] += 1
            if args.list:
                print(f"  {place} {rule} [{change}] {message}")
    print("\n| rule | change | findings |\n|---|---|--:|")
    for (rule, change), count in sorted(kinds.items()):
        print(f"| {rule} | {change} | {count} |")


if __name__ == "__main__":
    main()
