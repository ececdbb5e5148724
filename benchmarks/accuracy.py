"""Measures how much of a careful engineer's work `ampfix check` offers as safe fixes.

labels: recall of the output pins and loss casts in labels.csv. The sites are model-labelled, from
the code alone and before ampfix ran on it: `required`, `optional` where careful engineers would
differ, and `refuse`. A safe fix at a refused or unlabelled site is always listed. The labels cover
every file of their projects but .ipynb_checkpoints and, of the three editions in
deep-learning-with-python-notebooks, the second. Four sites, whose layers only lack `**kwargs`, went
from `refuse` to `optional` once ampfix could add that. Only `pin-output` and `cast-loss` run.

erase: the authors' own `.float()` after `from_numpy` is erased from the PyTorch applications, and
those that come back are counted, also later where the data meets the model. In another copy
`.long()` is erased: none may get a `.float()`.

The exit status is 1 if a target is missed.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import corpus
import erasure

LABELS = Path(__file__).with_name("labels.csv")
NOT_LABELLED = {"deep-learning-with-python-notebooks": ("second_edition/",)}
KERAS_RULES = ("pin-output", "cast-loss")
TORCH_RULES = ("from-numpy", "dataset-float")
RECALL, RESTORED, FOUND = 0.90, 0.65, 0.90

Finding = dict[str, Any]
Checkout = Callable[[str, str], Path]
"""Makes a fresh copy of a project, for the named experiment."""


class Line(NamedTuple):
    path: str
    cell: int | None
    line: int
    rule: str

    def __str__(self) -> str:
        cell = "" if self.cell is None else f":cell {self.cell}"
        return f"{self.path}{cell}:{self.line} {self.rule}"


def read_labels() -> dict[str, dict[Line, str]]:
    labels: dict[str, dict[Line, str]] = {}
    with LABELS.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            cell = int(row["cell"]) if row["cell"] else None
            site = Line(row["path"], cell, int(row["line"]), row["rule"])
            labels.setdefault(row["project"], {})[site] = row["label"]
    return labels


def check(project: Path, rules: Sequence[str]) -> list[Finding]:
    command = [corpus.program("ampfix"), "check", "--format", "json", "--select", ",".join(rules)]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"ampfix check failed on {project.name}:\n{done.stderr.strip()}")
    report = json.loads(done.stdout)
    for entry in report["skipped"]:
        print(f"skipped {project.name}/{entry['path']}: {entry['reason']}", file=sys.stderr)
    return list(report["findings"])


def is_labelled(project: str, path: str) -> bool:
    return ".ipynb_checkpoints/" not in path and not path.startswith(NOT_LABELLED.get(project, ()))


def outcome(finding: Finding | None) -> str:
    return "nothing" if finding is None else f"{finding['fix'] or 'report'}: {finding['message']}"


def score_labels(
    project: str, labels: dict[Line, str], findings: Sequence[Finding]
) -> tuple[Counter[str], list[str], list[str]]:
    """The counts, the required sites that have no safe fix, and the safe fixes to be read."""
    found = {
        Line(f["path"], f["cell"], f["line"], f["rule"]): f
        for f in sorted(findings, key=lambda finding: finding["fix"] == "safe")
        if is_labelled(project, f["path"])
    }
    safe = [site for site, finding in found.items() if finding["fix"] == "safe"]
    counts = Counter(labels.get(site, "unlabelled") for site in safe)
    misses = []
    for site, label in labels.items():
        if label == "required":
            counts.update(["wanted", f"{site.rule} wanted"])
            if site in safe:
                counts[f"{site.rule} made"] += 1
            else:
                misses.append(f"missed {project}/{site}: {outcome(found.get(site))}")
    doubts = [
        f"safe fix at {label} site {project}/{site}: {found[site]['message']}"
        for site in safe
        if (label := labels.get(site, "unlabelled")) in ("refuse", "unlabelled")
    ]
    return counts, misses, doubts


def measure_labels(projects: Sequence[str], checkout: Checkout, list_misses: bool) -> bool:
    labels = read_labels()
    rows, notes = {}, []
    for project in projects:
        findings = check(checkout(project, "labels"), KERAS_RULES)
        rows[project], misses, doubts = score_labels(project, labels[project], findings)
        notes += (misses if list_misses else []) + doubts
    columns = {"wanted": "required", "required": "made", "optional": "optional made"}
    total = table(rows, columns | {"refuse": "refused made", "unlabelled": "unlabelled made"})
    print(*notes, sep="\n")
    for rule in KERAS_RULES:
        print(f"{rule}: {share(total[f'{rule} made'], total[f'{rule} wanted'])}")
    recall = share(total["required"], total["wanted"])
    print(f"Required sites with a safe fix: {recall}; target {RECALL:.0%} (model-labelled)\n")
    return total["required"] >= RECALL * total["wanted"] and not total["refuse"]


def after_erasing(copy: Path, method: str) -> dict[Line, list[Finding | None]]:
    """For each line that lost a `.method()`, what ampfix says about each of its calls that did."""
    sites, unparsed = erasure.erase(copy, method)
    for where in unparsed:
        print(f"not erased, as it does not parse: {copy.name}/{where}", file=sys.stderr)
    findings = check(copy, TORCH_RULES) if sites else []
    found = {
        erasure.Site(f["path"], f["cell"], f["line"], f["column"]): f
        for f in sorted(findings, key=lambda finding: finding["fix"] == "safe")
    }
    lines: dict[Line, list[Finding | None]] = {}
    for site in sites:
        line = Line(site.path, site.cell, site.line, f".{method}()")
        lines.setdefault(line, []).append(found.get(site))
    return lines


def measure_erasure(projects: Sequence[str], checkout: Checkout, list_misses: bool) -> bool:
    rows: dict[str, Counter[str]] = {}
    notes = []
    for project in projects:
        counts = rows[project] = Counter()
        for method in ("float", "long"):
            for line, findings in after_erasing(checkout(project, method), method).items():
                for finding in findings:
                    safe = finding is not None and finding["fix"] == "safe"
                    counts[method] += 1
                    counts[f"{method} safe"] += safe
                    counts[f"{method} found"] += finding is not None
                    if method == "long" and safe:
                        notes.append(f"wrongly cast {project}/{line}: {outcome(finding)}")
                    elif method == "float" and not safe and list_misses:
                        notes.append(f"missed {project}/{line}: {outcome(finding)}")
    columns = {"float": ".float() erased", "float safe": "safe", "float found": "found"}
    total = table(rows, columns | {"long": ".long() erased", "long safe": "given .float()"})
    print(*notes, sep="\n")
    erased, safe, found = total["float"], total["float safe"], total["float found"]
    print(f"Erased .float() back as a safe fix: {share(safe, erased)}; target {RESTORED:.0%}")
    print(f"Erased .float() at least found: {share(found, erased)}; target {FOUND:.0%}")
    print(f"Erased .long() given a safe .float(): {total['long safe']} of {total['long']}\n")
    return safe >= RESTORED * erased and found >= FOUND * erased and not total["long safe"]


def table(rows: dict[str, Counter[str]], columns: dict[str, str]) -> Counter[str]:
    """Print `rows` with their total as a Markdown table, and return the total."""
    total = sum(rows.values(), Counter[str]())
    print(f"| project | {' | '.join(columns.values())} |\n|---|{'--:|' * len(columns)}")
    for name, counts in (rows | {"all": total}).items():
        print(f"| {name} | {' | '.join(str(counts[key]) for key in columns)} |")
    return total


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.1%})" if whole else "0 of 0"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help="default: all of them")
    parser.add_argument("--apps", type=Path, required=True, metavar="DIR", help="your clones")
    corpus.add_folder_option(parser)
    parser.add_argument("--only", choices=("labels", "erase"), help="run one experiment")
    parser.add_argument("--misses", action="store_true", help="list each miss")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the copies in a new folder")
    args = parser.parse_args()

    apps = {app.name: app for app in corpus.APPLICATIONS}
    experiments = {
        "labels": (measure_labels, list(read_labels())),
        "erase": (measure_erasure, [app.name for app in apps.values() if app.framework == "torch"]),
    }
    chosen = [experiments[args.only]] if args.only else list(experiments.values())
    known = [name for _, names in chosen for name in names]
    if unknown := [name for name in args.projects if name not in known]:
        parser.error(f"{unknown[0]} is not one of {', '.join(known)}")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists already")

    with tempfile.TemporaryDirectory() as scratch:

        def checkout(name: str, experiment: str) -> Path:
            if name in apps:
                project = corpus.application(apps[name], args.apps)
            else:
                project = corpus.library(name, args.corpus)
            return corpus.copy(project, Path(args.keep or scratch, experiment, name))

        met = [
            measure(projects, checkout, args.misses)
            for measure, names in chosen
            if (projects := [name for name in names if name in (args.projects or names)])
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
