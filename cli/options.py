"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from ampfix import config

Command = TypeVar("Command", bound=Callable[..., Any])

paths = click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
select = click.option(
    "--select", multiple=True, metavar="RULES", help="Run only these rules (comma-separated)."
)
ignore = click.option(
    "--ignore", multiple=True, metavar="RULES", help="Do not run these rules (comma-separated)."
)
exclude = click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Leave matching files alone, as in .gitignore. Repeatable.",
)
unsafe = click.option(
    "--unsafe/--no-unsafe", default=None, help="Also make fixes that rest on an unknown fact."
)
enable = click.option(
    "--enable",
    metavar="bfloat16|float16",
    type=config.precision,
    help="Also switch mixed precision on. bf16 and fp16 will do.",
)
inference = click.option(
    "--inference/--no-inference",
    default=None,
    help="With --enable, also switch it on for evaluation and inference.",
)
target = click.option(
    "--target",
    multiple=True,
    metavar="NAME=VERSION",
    help="Write for this version of keras, tensorflow, torch, lightning or transformers, such as "
    "keras=3. Repeatable.",
)
observed = click.option(
    "--observed",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Use the dtypes that `ampfix verify --record` saw.",
)
plugin = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Also run the codemods in this Python file. Repeatable.",
)


def settings(command: Command) -> Command:
    """The options that configuration has too.

    They arrive as the keywords of `api.load_settings` and `config.merge`.
    """
    for option in reversed((select, ignore, exclude, unsafe, enable, inference, target)):
        command = option(command)
    return command


def shared(command: Command) -> Command:
    """`settings`, with `paths`, `observed` and `plugins`."""
    return paths(settings(observed(plugin(command))))
