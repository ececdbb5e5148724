"""A program's existing switch for mixed precision: where its value is, and how to set it."""

import ast
import re
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks import configs
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import branches_to
from ampfix.analysis.syntax.nodes import argument, last_name, literal, module_of, text
from ampfix.analysis.values.abstract import AllocationSite
from ampfix.analysis.values.calls import method_calls
from ampfix.analysis.values.consumers import creators
from ampfix.analysis.values.origins import api, is_opaque, library_names, origin
from ampfix.sources.source import Edit

ABOUT_PRECISION = re.compile(r"(?i)(?<![a-z])amp(?![a-z])|autocast|precision|mixed|f.*16|half")
_ENVIRONMENT = ("os.getenv", "os.environ.get")


def _in_parser(option: ast.Call) -> list[Edit]:
    """Default an argparse flag to true. `--amp` keeps its meaning, and `--no-amp` is added."""
    action, default = argument(option, None, "action"), argument(option, None, "default")
    if action is None or literal(action) != "store_true":
        return edits.replace(default, "True") if default and literal(default) is False else []
    both = edits.spell(option, "argparse.BooleanOptionalAction")
    if default:
        return [*both.edits, *edits.replace(action, both.text), *edits.replace(default, "True")]
    return [*both.edits, *edits.replace(action, f"{both.text}, default=True")]


def turn_on(switch: ast.expr) -> list[Edit]:
    """The edits that set a boolean switch to true. None are made without `forces_switch`."""
    module, values = module_of(switch), origin(switch)
    if not module.project.settings.forces_switch:
        return []
    if key := key_for(switch):
        if option := option_named(switch, key):
            return _in_parser(option)
        off = (s for s in configs.sections(module, key) if str(s.get(key)).lower() == "false")
        return [section.set(key, True) for section in off]
    nodes = [v.node for v in values if isinstance(v, AllocationSite) and literal(v.node) is False]
    is_plain = len(nodes) == len(values)
    return [edit for node in nodes if is_plain for edit in edits.replace(node, "True")]


def option_destination(option: ast.Call) -> str:
    flags = [flag for flag in map(literal, option.args) if isinstance(flag, str)]
    named = literal(argument(option, None, "dest"))
    longest = max(flags, key=len, default="").lstrip("-").replace("-", "_")
    return named if isinstance(named, str) else longest


def option_named(at: ast.AST, key: str) -> ast.Call | None:
    """The `add_argument` call for `key` in a program that runs `at`, its own file first."""
    module = module_of(at)
    project = module.project
    together = project.imports.together(module.path)
    paths = [module.path, *(p for p in project.mentioning("add_argument") if p in together)]
    options = (c for other in project.modules(paths) for c in method_calls(other, "add_argument"))
    return next((option for option in options if key and option_destination(option) == key), None)


def flag_of(option: ast.Call) -> str:
    return max((str(literal(flag)) for flag in option.args), key=len)


def instruction_for_key(at: ast.AST, key: str) -> str:
    if option := option_named(at, key):
        action, default = argument(option, None, "action"), argument(option, None, "default")
        if literal(action) == "store_false" or literal(default) in (True, 1):
            return ""
        return f"pass {flag_of(option)}" if action else f"choose it with {flag_of(option)}"
    found = [s for s in configs.sections(module_of(at), key) if s.get(key) is not None]
    off = [s for s in found if str(s.get(key)).lower() not in configs.TRUE]
    if off:
        return f"set `{key}` to true in {module_of(at).project.place(off[0].site(key))}"
    return "" if found else f"set `{key}` to true"


def _scaler_switches(test: ast.AST) -> Iterator[ast.expr]:
    """The conditions behind `scaler is not None` and `scaler.is_enabled()`."""
    match test:
        case (
            ast.Compare(left=scaler, ops=[ast.IsNot()]) | ast.Call(func=ast.Attribute(value=scaler))
        ):
            for value in origin(scaler):
                if isinstance(value, AllocationSite) and value.api.endswith("GradScaler"):
                    assert isinstance(value.node, ast.Call)
                    yield from filter(None, [argument(value.node, None, "enabled")])
                    yield from (branch.test for branch, taken in branches_to(value.node) if taken)


def key_for(switch: ast.expr) -> str:
    """The option or config key about precision that a condition is read from."""
    return next(filter(ABOUT_PRECISION.search, map(configs.key_of, origin(switch))), "")


def _environment_reads(nodes: list[ast.AST]) -> Iterator[tuple[str, object]]:
    """The environment variables that some code reads, each with its default."""
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Call) and api(node) in _ENVIRONMENT:
            yield str(literal(argument(node, 0, "key"))), literal(argument(node, 1, "default"))
        elif isinstance(node, ast.Subscript) and "os.environ" in library_names(node.value):
            yield str(literal(node.slice)), None
        elif isinstance(node, ast.Compare) and "os.environ" in library_names(node.comparators[0]):
            yield str(literal(node.left)), None


def instruction_for(switch: ast.expr) -> str:
    """What the user must do to make a condition true. Empty if only the hardware decides."""
    values = origin(switch)
    if key := key_for(switch):
        return instruction_for_key(switch, key)
    nodes = creators(switch)
    for name, default in _environment_reads([switch, *nodes]):
        if ABOUT_PRECISION.search(f"{name} {text(switch)}"):
            is_on = str(default).lower() in configs.TRUE or re.search(r"(^|_)(NO|DISABLE)_", name)
            return "" if is_on else f"set the environment variable {name}"
    for node in nodes:
        if isinstance(node, ast.Compare) and ABOUT_PRECISION.search(text(node.left)):
            option = option_named(node, last_name(node.left))
            return f"make `{text(node)}` true" + (f" with {flag_of(option)}" if option else "")
        if instruction := next(filter(None, map(instruction_for, _scaler_switches(node))), ""):
            return instruction
    if ABOUT_PRECISION.search(text(switch)) and values and all(map(is_opaque, values)):
        return f"make `{text(switch)}` true"
    off = next((node for node in nodes if literal(node) in (False, None)), None)
    if off is None or True in map(literal, nodes):
        return ""
    return f"set `{text(switch)}` to True ({cite(off)})"
