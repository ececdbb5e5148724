"""Moving code from `torch.cuda.amp` to `torch.amp`."""

import ast
import re

from ampfix.analysis.frameworks.torch.regions import enabled_regions
from ampfix.analysis.library.autocast import DEFAULT_DTYPES
from ampfix.analysis.syntax.nodes import argument, literal, module_of, start_of, statement_of, text
from ampfix.analysis.values.references import readers
from ampfix.codemods.torch.amp_api.old_amp import NAMES, OldUse, imports_of, root_of
from ampfix.edits.arguments import insert_first_argument, set_keyword
from ampfix.edits.expressions import replace, splice, wrap
from ampfix.edits.spelling import quoted, spell
from ampfix.sources.source import Edit

_DEVICE_PART = re.compile(r"\btorch(\.(?:cuda|cpu))\b")
_AUTOCAST_ORDER = ("enabled", "dtype", "cache_enabled")


def new_arguments(use: OldUse) -> list[Edit]:
    """The device comes first, and autocast's other arguments have changed places."""
    device, call = quoted(use.node, use.device), use.call
    if call is None:
        return wrap(use.node, "", f"(device_type={device})") if use.is_decorator else []
    if use.name.startswith("custom_"):
        if call.args or not call.keywords:
            return set_keyword(call, "device_type", device)
        return wrap(call.keywords[0], f"device_type={device}, ", "")
    edits = insert_first_argument(call, device)
    if use.name == "autocast":
        code = module_of(call).source.code
        for keyword, given in zip(_AUTOCAST_ORDER, call.args, strict=False):
            start = start_of(given)
            floor = code.index(b"(", start_of(call) + len(text(call.func).encode())) + 1
            while start > floor and code[start - 1 : start] == b"(":
                start -= 1
            edits.append(splice(call, start, start, f"{keyword}="))
        if _may_inherit_dtype(use, call):
            dtype = spell(call, f"torch.{DEFAULT_DTYPES[use.device]}")
            if call.args or call.keywords:
                edits += set_keyword(call, "dtype", dtype.text)
            else:
                edits = insert_first_argument(call, f"{device}, dtype={dtype.text}")
            edits += dtype.edits
    return edits


def _may_inherit_dtype(use: OldUse, call: ast.Call) -> bool:
    """Whether a region round this one may have chosen another dtype than the old default."""
    has_dtype = argument(call, 1, "dtype") or any(keyword.arg is None for keyword in call.keywords)
    if has_dtype or literal(argument(call, 0, "enabled")) is False:
        return False
    project = module_of(call).project
    others = (region for region in project.once(enabled_regions) if region.call is not call)
    default = {DEFAULT_DTYPES[use.device]}
    return any(other.device in (use.device, "") and other.dtypes != default for other in others)


def movable_import(use: OldUse, rewritten: list[OldUse]) -> ast.stmt | None:
    """The import that `use` comes from, if pointing it at `torch.amp` affects only `rewritten`."""
    bindings = imports_of(use.node)
    if len(bindings) != 1:
        return None
    statement = statement_of(bindings[0])
    assert isinstance(statement, ast.Import | ast.ImportFrom)
    if len(_DEVICE_PART.findall(text(statement))) != 1:
        return None
    if isinstance(statement, ast.Import) and (statement.names[1:] or not statement.names[0].asname):
        return None
    if any(alias.name.rpartition(".")[2] not in (*NAMES, "amp") for alias in statement.names):
        return None
    roots = {root_of(other.node) for other in rewritten}
    reads = (read for alias in statement.names for read in readers(alias))
    return statement if all(read in roots for read in reads) else None


def move_import(statement: ast.stmt) -> list[Edit]:
    found = _DEVICE_PART.search(text(statement))
    assert found
    start = start_of(statement)
    return [splice(statement, start + found.start(1), start + found.end(1), "")]


def new_name(use: OldUse) -> list[Edit]:
    spelling = spell(use.node, f"torch.amp.{use.name}")
    return [*replace(use.node, spelling.text), *spelling.edits]
