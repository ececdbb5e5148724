"""Running a plug-in's file, and finding what it defines."""

import contextlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from ampfix.errors import AmpfixError
from ampfix.rule import Rule

_EXECUTED = "<executed queries>"


def load(paths: Sequence[Path]) -> tuple[Rule, ...]:
    """The rules that the files at `paths` define, in order. This runs the files."""
    rules: list[Rule] = []
    for path in {path.resolve(): path for path in paths}.values():
        if not path.is_file():
            raise AmpfixError(f"no such plug-in file: {path}")
        if not (found := list(_rules(_run(path), path))):
            raise AmpfixError(
                f"the plug-in {path} defines no ampfix Rule, no Bowler Query, and no LibCST "
                "transformer that can be made without arguments"
            )
        rules += found
    return tuple(rules)


def _run(path: Path) -> ModuleType:
    name = f"_ampfix_plugin_{len(sys.modules)}"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # The file may import its siblings, but they cannot shadow what is installed.
    sys.path.append(str(path.resolve().parent))
    try:
        # Compiled here, not imported, which would leave a `__pycache__` beside the file.
        source = path.read_bytes()
        with contextlib.redirect_stdout(sys.stderr), _dry_bowler(source) as executed:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        vars(module)[_EXECUTED] = executed
    except (Exception, SystemExit) as error:
        raise AmpfixError(f"the plug-in {path} {_failure(error, path)}") from None
    return module


def _dry_bowler(source: bytes) -> contextlib.AbstractContextManager[list[object]]:
    if b"bowler" not in source or not importlib.util.find_spec("bowler"):
        return contextlib.nullcontext([])
    from ampfix.plugins.queries import dry

    return dry()


def _failure(error: BaseException, path: Path) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in ("bowler", "fissix"):
        return "needs Bowler; install ampfix with its `bowler` extra"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    where = f" at line {lines[-1]}" if lines else ""
    return f"failed to load{where}: {type(error).__name__}: {error}"


def _values(module: ModuleType) -> Iterator[tuple[str, object]]:
    """What a file offers, by name: its public names or `__all__`, and the items of such lists."""
    space = vars(module)
    public = [name for name in space if not name.startswith("_")]
    for name in dict.fromkeys([*space.get("__all__", public), _EXECUTED]):
        value, name = space.get(name), "query" if name == _EXECUTED else name
        if not isinstance(value, list | tuple):
            yield name, value
            continue
        for number, item in enumerate(value, 1):
            yield name if len(value) == 1 else f"{name}-{number}", item


def _rules(module: ModuleType, path: Path) -> Iterator[Rule]:
    """A library that the file has not imported cannot have a codemod in it."""
    seen = set()
    for name, value in _values(module):
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Rule):
            yield value
        elif "bowler" in sys.modules and isinstance(value, sys.modules["bowler"].Query):
            from ampfix.plugins.queries import from_query

            name = re.sub(r"(?i)^quer(?:y|ies)\b", path.stem, name)
            yield from_query(value, name, module.__doc__)
        elif "libcst" in sys.modules:
            from ampfix.plugins.transformers import from_transformer, is_transformer

            if is_transformer(value) and (
                "__all__" in vars(module) or _stands_alone(value, module)
            ):
                yield from_transformer(value, name)


def _stands_alone(value: object, module: ModuleType) -> bool:
    """Not a class that the file imports, builds another on, or makes an instance of."""
    if not inspect.isclass(value):
        return True
    return value.__module__ == module.__name__ and not any(
        other is not value and value in getattr(other, "__mro__", (type(other),))
        for other in vars(module).values()
    )
