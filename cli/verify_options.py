"""The options that the commands which run the user's program share."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ampfix import config
from ampfix.cli import options, terminal
from ampfix.errors import AmpfixError
from ampfix.escaping import printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ampfix.rule import Rule
    from ampfix.settings import Observations, Settings
    from ampfix.sources.workspace import Workspace
    from ampfix.verify.device import Request
    from ampfix.verify.program import Program
    from ampfix.verify.runs import Run
    from ampfix.verify.verifier import Limits


def a_number(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter("it must be a finite number")
    return value


_OPTIONS = (
    click.argument("command", nargs=-1, metavar="-- SCRIPT [ARG]...", type=click.UNPROCESSED),
    click.option(
        "--python",
        metavar="EXE",
        help="The interpreter for the script; it needs no ampfix.  "
        "[default: the active environment's]",
    ),
    click.option(
        "--steps",
        type=click.IntRange(min=1),
        default=20,
        show_default=True,
        metavar="N",
        help="Cut the training short after this many optimizer steps.",
    ),
    click.option(
        "--enable",
        type=config.precision,
        metavar="bfloat16|float16",
        help="The precision of the mixed run.  [default: bfloat16]",
    ),
    click.option(
        "--device",
        type=click.Choice(["auto", "cuda", "cpu"]),
        default="auto",
        help="Whose rules to judge by. With no GPU, CUDA's are followed on the CPU.  "
        "[default: auto, which is CUDA if the program would use a GPU]",
    ),
    click.option(
        "--tolerance",
        type=click.FloatRange(min=0),
        default=0.05,
        show_default=True,
        callback=a_number,
        metavar="SHARE",
        help="How far a loss may be from the float32 run's; 0.05 is 5%.",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        default=600,
        show_default=True,
        callback=a_number,
        metavar="SECONDS",
        help="End a run, and all that it started, after this long.",
    ),
    click.option(
        "--allow-write",
        multiple=True,
        metavar="DIR",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        help="Let the script really change this folder. May be repeated.",
    ),
    click.option(
        "--no-sandbox",
        is_flag=True,
        help="Run without the system's sandbox. A write that is not redirected then happens.",
    ),
    click.option(
        "--format",
        "form",
        type=click.Choice(["text", "json"]),
        default="text",
        help="Of the report.",
    ),
    click.option(
        "--record",
        "record_file",
        metavar="FILE",
        type=click.Path(path_type=Path),
        help="Save the dtypes seen at conversions and in Dataset items, for --observed.",
    ),
    click.option(
        "--plot",
        "plot_file",
        metavar="FILE",
        type=click.Path(path_type=Path),
        help="Draw the losses and each layer's error as .png, .svg or .pdf (needs ampfix[plot]).",
    ),
    click.option("--no-timing", is_flag=True, help="Leave out the two runs that time the steps."),
    click.option("--all-layers", is_flag=True, help="List every layer, however many there are."),
    click.option(
        "--show-output", is_flag=True, help="Copy what the script prints to standard error."
    ),
    options.select,
    options.ignore,
    options.exclude,
    options.unsafe,
    options.target,
    options.observed,
    options.plugin,
)


def shared(command: options.Command) -> options.Command:
    """Add these options to a command. Their values are the keywords of `Job.of`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def refuse_windows() -> None:
    if os.name == "nt":
        raise AmpfixError("Windows has no sandbox to keep a program from your files; use WSL")


@dataclass(frozen=True, slots=True)
class Job:
    program: Program
    workspace: Workspace
    rules: tuple[Rule, ...]
    settings: Settings
    limits: Limits
    form: str
    record_file: Path | None
    plot_file: Path | None
    no_timing: bool
    all_layers: bool
    show_output: bool

    @classmethod
    def of(
        cls,
        command: tuple[str, ...],
        python: str | None,
        steps: int,
        tolerance: float,
        timeout: float,
        device: Request,
        allow_write: tuple[Path, ...],
        no_sandbox: bool,
        observed: Path | None,
        plugins: tuple[Path, ...],
        **given: Any,
    ) -> Job:
        refuse_windows()

        from ampfix import api
        from ampfix.sources import discovery
        from ampfix.verify import plot, record
        from ampfix.verify.program import Program
        from ampfix.verify.verifier import Limits

        report = {name: given.pop(name) for name in _REPORT_OPTIONS}
        program = Program.of(command, python)
        program = replace(program, writable=allow_write, is_sandboxed=not no_sandbox)
        for file in filter(None, (report["record_file"], report["plot_file"])):
            _check_writable(file)
        if report["plot_file"]:
            plot.check(report["plot_file"])
        settings = api.load_settings(program.paths, **given)
        settings = replace(settings, enable=settings.enable or "bfloat16")
        own_rules = api.load_plugins(plugins)
        rules = api.choose_rules(settings, own_rules)
        settings = replace(settings, known_rules=api.known_rules(own_rules))
        # The script may import from anywhere in its repository, so all of that is migrated.
        paths = [discovery.root_of(program.paths), *program.paths]
        workspace = discovery.discover(paths, settings.exclude)
        if observed:
            observations, warnings = record.load(observed, workspace)
            settings = replace(settings, observed=observations)
            for warning in warnings:
                terminal.warn(warning)
        limits = Limits(steps, tolerance, timeout, device)
        return cls(program, workspace, rules, settings, limits, **report)

    def show_path(self, path: str) -> str:
        return terminal.show_path(self.workspace.root, path)

    @property
    def on_output(self) -> Callable[[str], None] | None:
        return _copy_output if self.show_output else None

    def save(self, observed: Observations, runs: Sequence[Run], mixed: Run) -> None:
        """Write the record and the plot, if they were asked for."""
        from ampfix.verify import plot, record

        if file := self.record_file:
            file.write_text(record.dumps(observed, self.workspace), encoding="utf-8")
            sites = terminal.plural(len(observed.conversions), "conversion")
            fields = terminal.plural(len(observed.fields), "Dataset field")
            terminal.echo(f"Recorded {sites} and {fields} in {printable(str(file))}.", err=True)
        if self.plot_file:
            plot.draw(runs, mixed, self.plot_file)


_REPORT_OPTIONS = ("form", "record_file", "plot_file", "no_timing", "all_layers", "show_output")


def _copy_output(text: str) -> None:
    terminal.echo(printable(text, keep="\n\r\t"), err=True, nl=False)


def _check_writable(file: Path) -> None:
    """Raise now, so that the results of runs that take minutes are not lost afterwards."""
    if file.is_dir():
        raise AmpfixError(f"cannot write {file}: it is a folder")
    if file.suffix in (".py", ".ipynb"):
        raise AmpfixError(f"will not write to {file}, a source file; the script goes after `--`")
    if not file.parent.is_dir():
        raise AmpfixError(f"cannot write {file}: there is no folder {file.parent}")
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise AmpfixError(f"cannot write {file}: permission denied")
