"""Run generated programs before and after ampfix's default fixes, and group the faults by cause.

A program that worked must give the same result and stay formatted, and one with no finding left
must not raise under mixed precision. A framework and a seed give one program; `tests/fuzzing`
builds them.

A program is an application, a float64 program, or a package whose user ampfix cannot see. It runs
forward, eagerly and on a CPU. One that raises as written is left out, unless float64 data is the
cause. It is harmed if it then raises, gives other numbers in float32 or float64 (past 0.1%, where a
finding says that it changes them), goes from under 1% to over 10% off in mixed precision, or is no
longer formatted.
"""

import argparse
import difflib
import multiprocessing
import os
import re
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from fuzzing.outcomes import HARMS
from fuzzing.trials import FRAMEWORKS, Trial, trial
from golden_pairs import write_tree

VERDICTS = ("invalid", "worked", "mended", "reported", "missed", *HARMS, "skipped")
_DTYPE = re.compile(r"(?i)\b(c10::|torch\.|tf\.)?(b?float\d*|half|double)\b")


def by_cause(trials: list[Trial]) -> dict[str, list[Trial]]:
    """Harm comes first, then the commonest cause; within a cause, the shortest program."""
    groups = defaultdict(list)
    for found in sorted(trials, key=lambda found: sum(map(len, found.program.files.values()))):
        if fault := found.fault:
            cause = _DTYPE.sub("T", fault.cause)[:110]
            groups[f"{fault.kind} in {fault.precision}: {cause}"].append(found)
    order = sorted(groups, key=lambda key: (groups[key][0].verdict == "missed", -len(groups[key])))
    return {cause: groups[cause] for cause in order}


def describe(found: Trial) -> str:
    """The program with its edits marked, and its findings."""
    lines = [f"# {found.name}: {found.fault.cause if found.fault else found.verdict}"]
    for path, text in found.program.files.items():
        is_hidden = found.program.is_library and path == "main.py"
        lines.append(f"# {path}{', which ampfix did not see' * is_hidden}")
        edited = (found.migrated or found.program.files)[path]
        marked = difflib.ndiff(text.splitlines(), edited.splitlines())
        lines += [line for line in marked if line.strip() and line[0] != "?"]
    lines += [f"# {f.place}: {f.rule} ({f.fix or 'report'}): {f.message}" for f in found.findings]
    return "\n".join(lines)


def save(found: Trial, folder: Path) -> None:
    """The program, which runs as `python main.py mixed`, and what ampfix made of it."""
    files = found.program.files | found.program.tools
    write_tree(folder / found.name, {path: text.encode() for path, text in files.items()})
    (folder / f"{found.name}.txt").write_text(describe(found) + "\n")


def batch(framework: str, seeds: range) -> tuple[list[Trial], float]:
    """The trials, and the CPU seconds that they took, those of ruff included."""
    return [trial(framework, seed) for seed in seeds], sum(os.times()[:4])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", choices=FRAMEWORKS, action="append", help="default: all")
    parser.add_argument("--count", type=int, default=1000, help="programs for each framework")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--show", action="store_true", help="print one program for each cause")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep the failing programs")
    args = parser.parse_args()

    table = [
        f"| Framework | {' | '.join(VERDICTS)} | CPU s |",
        "|---" + "|--:" * (len(VERDICTS) + 1) + "|",
    ]
    trials: list[Trial] = []
    for framework in args.framework or FRAMEWORKS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seeds = range(args.first, args.first + args.count)
            done, seconds = pool.submit(batch, framework, seeds).result()
        counts = Counter(found.verdict for found in done)
        cells = [framework, *(counts[verdict] for verdict in VERDICTS), round(seconds)]
        table.append(f"| {' | '.join(map(str, cells))} |")
        trials += done
    for cause, group in by_cause(trials).items():
        print(f"{len(group):4}  {cause}  ({', '.join(found.name for found in group[:3])})")
        if args.show:
            print(f"\n{describe(group[0])}\n")
        for found in group if args.save else ():
            save(found, args.save / found.verdict.replace(" ", "-"))
    print("", *table, sep="\n")
    return int(any(found.verdict in HARMS for found in trials))


if __name__ == "__main__":
    sys.exit(main())
