"""ruff's formatter and import sorter, as functions of text.

ruff runs isolated: it reads no configuration, and gets only the options that are passed here.
"""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib import import_module

from ampfix.errors import AmpfixError

Options = Mapping[str, object]
"""Values by their dotted names in ruff's configuration."""


@cache
def _program() -> str:
    return str(import_module("ruff.__main__").find_ruff_bin())


def _arguments(options: Options, prefix: str = "") -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            quoted = {json.dumps(key): inner for key, inner in value.items()}
            yield from _arguments(quoted, f"{prefix}{name}.")
        else:
            yield f"--config={prefix}{name} = {json.dumps(value, default=str)}"


# `repair` lays the same text out many times.
@lru_cache(maxsize=256)
def _run(code: bytes, *arguments: str) -> bytes | None:
    environment = {name: value for name, value in os.environ.items() if "RUFF" not in name}
    try:
        command = [_program(), *arguments, "--isolated", "--no-cache", "--quiet", "-"]
        done = subprocess.run(command, input=code, capture_output=True, env=environment)
    except (ImportError, OSError) as error:
        raise AmpfixError(f"cannot run ruff, which lays out the edited code: {error}") from None
    return None if done.returncode else done.stdout


def formatted(code: bytes, options: Options) -> bytes | None:
    """None if ruff refuses the code or an option."""
    return _run(code, "format", *_arguments(options))


def with_sorted_imports(code: bytes, options: Options) -> bytes | None:
    return _run(code, "check", "--select=I001", "--fix-only", *_arguments(options))


def without_unused_imports(code: bytes) -> bytes | None:
    return _run(code, "check", "--select=F401", "--fix-only")
