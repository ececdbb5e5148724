"""Times `ampfix diff` beside `ruff check --no-cache` and TorchFix on the pinned libraries.

With --apps it times `ampfix check` and `ampfix diff` beside ruff on each repository in a folder.
With --commands it times every command, on generated repositories and on those of --apps.

The peers check other rules, so they give a scale and are not rivals. Times are CPU seconds, user
plus system, with child processes; memory is the peak of the largest process.

TorchFix parses only the files that hold the word "torch", so it is timed only on inputs that are
mostly such files. The slices are: the files that hold that word, in path order, up to the stated
number of lines. TorchFix pins an old LibCST and gets a virtual environment of its own.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import venv
from collections.abc import Sequence
from pathlib import Path

import commands
import corpus
from timing import Cost, measure

TORCHFIX = "torchfix==0.7.0"
SLICES = {
    "timm-10k": ("timm", "timm/models", 10_000),
    "timm-45k": ("timm", "timm", 45_000),
    "transformers-100k": ("transformers", "transformers/models", 100_000),
}
INPUTS = (*SLICES, *corpus.LIBRARIES)
LINT = ("check", "--no-cache", "--isolated", "--exit-zero")
TORCHFIX_MAX_LINES = 50_000
"""TorchFix needs minutes for each 100k lines, so by default it is left out above this."""


def install_torchfix(environment: Path) -> str:
    program = environment.resolve() / "bin" / "torchfix"
    if not program.exists():
        print(f"installing {TORCHFIX} in {environment}", file=sys.stderr)
        venv.create(environment, with_pip=True)
        if subprocess.run([program.with_name("pip"), "install", "--quiet", TORCHFIX]).returncode:
            sys.exit(f"pip could not install {TORCHFIX}; --no-torchfix leaves it out")
    return str(program)


def prepare(name: str, libraries: Path, scratch: Path) -> Path:
    if name not in SLICES:
        return corpus.copy(corpus.library(name, libraries), scratch / name)
    library, folder, lines = SLICES[name]
    project = corpus.library(library, libraries)
    files = []
    for file in sorted((project / folder).rglob("*.py")):
        if lines > 0 and b"torch" in (data := file.read_bytes()):
            files.append(file)
            lines -= data.count(b"\n")
    return corpus.copy(project, scratch / name, files)


def count_lines(folder: Path) -> tuple[int, int]:
    """All lines of Python, and those in the files that TorchFix would parse."""
    files = [
        (data.count(b"\n"), b"torch" in data) for data in map(Path.read_bytes, folder.rglob("*.py"))
    ]
    return sum(lines for lines, _ in files), sum(lines for lines, parsed in files if parsed)


def version(program: str) -> str:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    return f"{Path(program).name} {said.stdout.split()[-1]}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help=f"of {', '.join(INPUTS)}; with --apps, of its folders; "
        f"with --commands, also of {', '.join(commands.GENERATED)}",
    )
    parser.add_argument("--apps", type=Path, metavar="DIR", help="a folder of repositories")
    parser.add_argument("--commands", action="store_true", help="time every command, once")
    corpus.add_folder_option(parser)
    parser.add_argument("--repeat", type=int, default=3, help="runs of ampfix and ruff (default 3)")
    parser.add_argument("--no-torchfix", action="store_true", help="leave TorchFix out")
    parser.add_argument(
        "--torchfix-env", type=Path, metavar="DIR", help="default: torchfix-env in the corpus"
    )
    parser.add_argument(
        "--torchfix-max-lines",
        type=int,
        default=TORCHFIX_MAX_LINES,
        metavar="N",
        help="the largest input for TorchFix, which is run once (default %(default)s)",
    )
    args = parser.parse_args()
    if args.apps and not args.apps.is_dir():
        parser.error(f"{args.apps} is not a folder")
    choices = [*commands.GENERATED] if args.commands else []
    choices += sorted(p.name for p in args.apps.iterdir() if p.is_dir()) if args.apps else ()
    if not (args.apps or args.commands):
        choices = list(INPUTS)
    if unknown := [name for name in args.inputs if name not in choices]:
        parser.error(f"{unknown[0]} is not one of {', '.join(choices)}")
    args.inputs = list(dict.fromkeys(args.inputs or choices))
    if not args.inputs:
        parser.error(f"{args.apps} holds no folders")
    if args.repeat < 1:
        parser.error("--repeat must be at least 1")
    return args


def print_versions(*programs: str | None) -> None:
    print(", ".join(version(program) for program in programs if program), end="; ")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")


def time_applications(ampfix: str, ruff: str, projects: Sequence[Path], repeat: int) -> None:
    def row(name: str, lines: float, check: float, diff: float, lint: float) -> None:
        times = f"{check:.2f} | {diff:.2f} | {lint:.3f} | {check / lint:.1f} | {diff / lint:.1f}"
        print(f"| {name} | {lines:,} | {times} |", flush=True)

    print("CPU seconds. Lines are those of .py files; both tools read notebooks too.\n")
    print("| input | lines | check | diff | ruff | check / ruff | diff / ruff |")
    print("|---|" + "--:|" * 6)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for project in projects:
            folder = corpus.copy(project, Path(scratch, project.name))
            check = measure([ampfix, "check"], folder, repeat, ok=(0, 1))
            diff = measure([ampfix, "diff"], folder, repeat)
            lint = measure([ruff, *LINT], folder, repeat)
            rows.append((count_lines(folder)[0], check.cpu, diff.cpu, lint.cpu))
            row(project.name, *rows[-1])
    row(f"all {len(rows)}", *map(sum, zip(*rows, strict=True)))


def time_libraries(ampfix: str, ruff: str, args: argparse.Namespace) -> None:
    environment = args.torchfix_env or args.corpus / "torchfix-env"
    torchfix = None if args.no_torchfix else install_torchfix(environment)
    print_versions(ampfix, ruff, torchfix)
    print("CPU seconds. ruff and TorchFix check other rules than ampfix does.\n")
    print("| input | lines | ampfix | MB | ruff | MB | ampfix / ruff", end=" ")
    print("| TorchFix | MB | TorchFix / ampfix |\n|---|" + "--:|" * 9)
    timed: dict[str, tuple[int, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.inputs:
            folder = prepare(name, args.corpus, Path(scratch))
            lines, torch_lines = count_lines(folder)
            ours = measure([ampfix, "diff"], folder, args.repeat)
            theirs = measure([ruff, *LINT], folder, args.repeat)
            cells = [name, f"{lines:,}", *shown(ours), *shown(theirs)]
            cells.append(f"{ours.cpu / theirs.cpu:.1f}")
            if torchfix and lines <= args.torchfix_max_lines and torch_lines > lines / 2:
                # It exits 1 when it finds something.
                theirs = measure([torchfix, "."], folder, 1, ok=(0, 1))
                cells += [*shown(theirs), f"{theirs.cpu / ours.cpu:.1f}"]
            else:
                cells += ["-"] * 3
            print(f"| {' | '.join(cells)} |", flush=True)
            timed[name] = lines, ours.cpu
        start_up = measure([ampfix, "--help"], Path(scratch), 9)
    print()
    if (small := timed.get("transformers-100k")) and (large := timed.get("transformers")):
        size, cost = large[0] / small[0], large[1] / small[1]
        print(f"transformers: {size:.1f} times the lines take {cost:.1f} times as long.")
    print(f"ampfix --help: {start_up.wall:.2f} s ({start_up.cpu:.2f} CPU s).")


def shown(cost: Cost) -> tuple[str, str]:
    return f"{cost.cpu:.2f}", f"{cost.megabytes:.0f}"


def main() -> None:
    args = parse_arguments()
    ampfix, ruff = corpus.program("ampfix"), corpus.program("ruff")
    if args.commands:
        print_versions(ampfix)
        commands.time_commands(ampfix, args.inputs, args.apps)
    elif args.apps:
        print_versions(ampfix, ruff)
        time_applications(ampfix, ruff, [args.apps / name for name in args.inputs], args.repeat)
    else:
        time_libraries(ampfix, ruff, args)


if __name__ == "__main__":
    main()
