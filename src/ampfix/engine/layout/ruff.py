"""ruff's formatter and import sorter, as functions of text.

ruff runs isolated: it reads no configuration, and gets only the options that are passed here.
"""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from ampfix.errors import AmpfixError

Options = Mapping[str, object]
"""Values by their dotted names in ruff's configuration."""

_formatted_ahead: dict[tuple[bytes, tuple[str, ...]], bytes] = {}
"""By text and arguments, the results of the last `format_ahead`."""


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


def _execute(*arguments: str, stdin: bytes = b"", folder: str | None = None) -> bytes | None:
    environment = {name: value for name, value in os.environ.items() if "RUFF" not in name}
    try:
        command = [_program(), *arguments, "--isolated", "--no-cache", "--quiet"]
        done = subprocess.run(
            command, input=stdin, capture_output=True, env=environment, cwd=folder
        )
    except (ImportError, OSError) as error:
        raise AmpfixError(f"cannot run ruff, which lays out the edited code: {error}") from None
    return None if done.returncode else done.stdout


# `repair` lays the same text out many times.
@lru_cache(maxsize=256)
def _run(code: bytes, *arguments: str) -> bytes | None:
    return _execute(*arguments, "-", stdin=code)


def formatted(code: bytes, options: Options) -> bytes | None:
    """None if ruff refuses the code or an option."""
    arguments = tuple(_arguments(options))
    return _formatted_ahead.get((code, arguments)) or _run(code, "format", *arguments)


def format_ahead(texts: Iterable[tuple[bytes, Options]]) -> None:
    """Prepare the answers of `formatted` in one process, as starting ruff costs more than its work.

    If that fails, `formatted` asks for each text alone.
    """
    _formatted_ahead.clear()
    batches = defaultdict(list)
    for code, options in texts:
        batches[tuple(_arguments(options))].append(code)
    for arguments, codes in batches.items():
        if len(codes) == 1:
            continue
        with suppress(OSError, AmpfixError), TemporaryDirectory(prefix="ampfix-") as folder:
            files = {f"{number}.py": code for number, code in enumerate(codes)}
            for name, code in files.items():
                Path(folder, name).write_bytes(code)
            if _execute("format", *arguments, *files, folder=folder) is not None:
                for name, code in files.items():
                    _formatted_ahead[code, arguments] = Path(folder, name).read_bytes()


def with_sorted_imports(code: bytes, options: Options) -> bytes | None:
    return _run(code, "check", "--select=I001", "--fix-only", *_arguments(options))


def without_unused_imports(code: bytes) -> bytes | None:
    return _run(code, "check", "--select=F401", "--fix-only")
