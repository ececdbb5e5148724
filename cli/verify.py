"""`ampfix verify`: prove a migration by running it."""

import math
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from ampfix import config
from ampfix.cli import options, terminal
from ampfix.errors import AmpfixError
from ampfix.escaping import printable


def _a_number(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter("it must be a finite number")
    return value


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="-- SCRIPT [ARG]...", type=click.UNPROCESSED)
@click.option(
    "--python",
    metavar="EXE",
    help="The interpreter for the script; it needs no ampfix.  [default: the active environment's]",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    default=20,
    show_default=True,
    metavar="N",
    help="Cut the training short after this many optimizer steps.",
)
@click.option(
    "--enable",
    type=config.precision,
    metavar="bfloat16|float16",
    help="The precision of the mixed run.  [default: bfloat16]",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=0.05,
    show_default=True,
    callback=_a_number,
    metavar="SHARE",
    help="How far a loss may be from the float32 run's; 0.05 is 5%.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=600,
    show_default=True,
    callback=_a_number,
    metavar="SECONDS",
    help="End a run, and all that it started, after this long.",
)
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="Of the report."
)
@click.option(
    "--record",
    "record_file",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Save the dtypes seen at conversions and in Dataset items, for --observed.",
)
@click.option(
    "--plot",
    "plot_file",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Draw the losses and each layer's error as .png, .svg or .pdf (needs ampfix[plot]).",
)
@click.option("--no-timing", is_flag=True, help="Leave out the two runs that time the steps.")
@click.option("--all-layers", is_flag=True, help="List every layer, however many there are.")
@click.option("--show-output", is_flag=True, help="Copy what the script prints to standard error.")
@options.select
@options.ignore
@options.exclude
@options.unsafe
@options.target
@options.observed
@options.plugin
def verify(
    command: tuple[str, ...],
    python: str | None,
    steps: int,
    tolerance: float,
    timeout: float,
    form: str,
    record_file: Path | None,
    plot_file: Path | None,
    no_timing: bool,
    all_layers: bool,
    show_output: bool,
    observed: Path | None,
    plugins: tuple[Path, ...],
    **given: Any,
) -> None:
    """Run a script, a notebook, `-m MODULE` or `torchrun ...` in float32 and mixed, and compare.

    Each mixed step starts from the float32 run's weights. Losses, gradients, updates and each
    layer's output are compared, and the place at fault is named. After the steps, the training is
    cut short and the script runs on to its end. The migrated code is served from memory.

    The script really runs. What it writes in the repository and the current folder goes to a
    folder that the report names. Its other side effects happen: it writes elsewhere, downloads
    its data and reports to its trackers.

    Exits with 0 if the mixed run agrees with float32, and with 1 if not. An original that crashes
    is no failure.
    """
    from ampfix import api
    from ampfix.cli import verify_json, verify_report
    from ampfix.sources import discovery
    from ampfix.verify import plot, record, runner
    from ampfix.verify.program import Program

    program = Program.of(command, python)
    for file in filter(None, (record_file, plot_file)):
        _check_writable(file)
    if plot_file:
        plot.check(plot_file)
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

    def copy_output(text: str) -> None:
        terminal.echo(printable(text, keep="\n\r\t"), err=True, nl=False)

    with terminal.ProgressBar() as bar:
        done = runner.verify(
            program,
            workspace,
            rules,
            settings,
            runner.Limits(steps, tolerance, timeout),
            timing=not no_timing,
            show_path=partial(terminal.show_path, workspace.root),
            progress=None if show_output else bar,
            on_output=copy_output if show_output else None,
        )
    if form == "json":
        click.echo(verify_json.as_json(done))
    else:
        terminal.echo("\n".join(verify_report.as_text(done, all_layers)))
    if record_file:
        record_file.write_text(record.dumps(done.observed, workspace), encoding="utf-8")
        sites = terminal.plural(len(done.observed.conversions), "conversion")
        fields = terminal.plural(len(done.observed.fields), "Dataset field")
        terminal.echo(f"Recorded {sites} and {fields} in {printable(str(record_file))}.", err=True)
    if plot_file:
        plot.draw(done.every_run, done.mixed, plot_file)
    click.get_current_context().exit(0 if done.ok else 1)


def _check_writable(file: Path) -> None:
    """The runs may take minutes; what would lose their results is refused first."""
    if file.is_dir():
        raise AmpfixError(f"cannot write {file}: it is a folder")
    if file.suffix in (".py", ".ipynb"):
        raise AmpfixError(f"will not write to {file}, a source file; the script goes after `--`")
    if not file.parent.is_dir():
        raise AmpfixError(f"cannot write {file}: there is no folder {file.parent}")
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise AmpfixError(f"cannot write {file}: permission denied")
