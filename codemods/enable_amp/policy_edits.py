"""Adding the call that sets the Keras policy."""

import ast

from ampfix.analysis.syntax.control_flow import branches_to
from ampfix.analysis.syntax.nodes import (
    block_of,
    is_main_guard,
    module_of,
    parent,
    statement_of,
    walk_running,
)
from ampfix.codemods.enable_amp import keras_programs, switches
from ampfix.edits.spelling import available, fresh_name, quoted
from ampfix.edits.statements import insert_after, insert_before
from ampfix.sources.source import Edit

_SETTER = "mixed_precision.set_global_policy"
_Import = ast.Import | ast.ImportFrom


def _setter(at: ast.stmt, home: str) -> str | None:
    """The setter of the Keras at `home`, in the names that are imported by the time `at` runs."""
    found = available(at, f"keras.{_SETTER}")
    if found and f"{found.imported_as}.".startswith(f"{home}."):
        return found.text
    if home == "tensorflow.keras" and (found := available(at, "tensorflow")):
        return f"{found.text}.keras.{_SETTER}"
    return None


def _lines(at: ast.stmt, home: str, policy: str) -> list[str]:
    given = quoted(module_of(at).tree.body[0], policy)
    if setter := _setter(at, home):
        return [f"{setter}({given})"]
    name = fresh_name(at, "mixed_precision")
    alias = "" if name == "mixed_precision" else f" as {name}"
    return [f"from {home} import mixed_precision{alias}", f"{name}.set_global_policy({given})"]


def _at_start(program: keras_programs.Program, home: str, policy: str) -> list[Edit]:
    """As early as the imports allow, so that layers that analysis has missed get it too."""
    block = block_of(program.first)
    earlier = block[: block.index(program.first)]
    ends = [
        (statement, following)
        for statement, following in zip(earlier, block[1:], strict=False)
        if any(isinstance(node, _Import) for node in walk_running(statement))
        and (following is program.first or not isinstance(following, _Import))
    ]
    guard = parent(program.first)
    if guard and is_main_guard(guard) and (_setter(block[0], home) or not ends):
        return insert_before(block[0], _lines(block[0], home, policy))
    if not ends:
        return insert_before(program.first, [*_lines(program.first, home, policy), ""])
    last, following = next((end for end in ends if _setter(end[1], home)), ends[-1])
    *imports, call = _lines(following, home, policy)
    gap = [""] if following.lineno == (last.end_lineno or 0) + 1 else []
    source = module_of(last).source
    if source.is_notebook and not isinstance(following, _Import):
        gap = []
    return insert_after(last, [*imports, "", call, *gap])


def own_switch(setter: ast.Call) -> ast.expr | None:
    """The condition that keeps a program's own policy from being set."""
    tests = [branch.test for branch, is_taken in branches_to(setter) if is_taken]
    tests += (given.test for given in setter.args if isinstance(given, ast.IfExp))
    return next(filter(switches.cure_for, tests), None)


def set_policy(program: keras_programs.Program, policy: str) -> list[Edit]:
    """Set it once before the first layers, and again wherever `clear_session()` undoes it."""
    home, resets = keras_programs.keras_home(program.maker), keras_programs.resets(program)
    is_set = any(keras_programs.is_set_by_reset(program, reset) for reset in resets)
    edits = [] if is_set else _at_start(program, home, policy)
    for statement in map(statement_of, resets):
        edits += insert_after(statement, _lines(statement, home, policy))
    return edits
