"""The one name that turns a program's mixed precision on and off: its own, or a new one."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks import configs
from ampfix.analysis.frameworks.gpu_choice import chooses_gpu_after
from ampfix.analysis.frameworks.torch.steps import trainings
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import branches_to
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    call_of,
    is_simple,
    is_store,
    last_name,
    literal,
    module_of,
    parent,
    text,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.values import names
from ampfix.analysis.values.abstract import AllocationSite, Package, Part, Unknown
from ampfix.analysis.values.calls import method_calls
from ampfix.analysis.values.origins import api, constants, is_opaque, library_names, origin
from ampfix.codemods.enable_amp.devices import is_visible
from ampfix.codemods.enable_amp.entry_points import program_files
from ampfix.codemods.enable_amp.versions import may_be_older_than
from ampfix.edits.helpers import define, first_code, helper, is_optional
from ampfix.edits.new_imports import add_imported_name
from ampfix.edits.spelling import spell
from ampfix.results import State
from ampfix.sources.source import Edit

NAME = "USE_AMP"
HAS_GPU = "{torch}.cuda.is_available()"
HAS_BFLOAT16 = "{torch}.cuda.is_bf16_supported(including_emulation=False)"
_LATE = '''
    def supports_amp():
        """Whether the GPU has the precision. Asking starts CUDA, so it is not done on import."""
        return %s
'''
_ENVIRONMENT = ("os.getenv", "os.environ.get")
_SWITCH = re.compile(r"(?i)(use_|enable_)?(amp|autocast|mixed_precision)")
ABOUT_PRECISION = re.compile(r"(?i)(?<![a-z])amp(?![a-z])|autocast|precision|mixed|f.*16|half")


@dataclass(frozen=True, slots=True)
class Switch:
    text: str
    edits: tuple[Edit, ...] = ()
    instruction: str = ""
    """What the user has to do, if it is off."""

    @property
    def name(self) -> str:
        return self.text.partition(" and ")[0]

    @property
    def state(self) -> State:
        return "flag" if self.instruction else "enabled"

    @property
    def advice(self) -> str:
        return (
            f"To switch it on, {self.instruction}."
            if self.instruction
            else f"`{self.name}` is the switch."
        )


def _destination(option: ast.Call) -> str:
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
    return next((option for option in options if key and _destination(option) == key), None)


def flag_of(option: ast.Call) -> str:
    return max((str(literal(flag)) for flag in option.args), key=len)


def _instruction_for_key(at: ast.AST, key: str) -> str:
    if option := option_named(at, key):
        action, default = (
            argument(option, None, "action"),
            literal(argument(option, None, "default")),
        )
        if literal(action) == "store_false" or default in (True, 1):
            return ""
        return f"pass {flag_of(option)}" if action else f"choose it with {flag_of(option)}"
    found = [s for s in configs.sections(module_of(at), key) if s.get(key) is not None]
    off = [s for s in found if str(s.get(key)).lower() not in configs.TRUE]
    if off:
        return f"set `{key}` to true in {module_of(at).project.place(off[0].site(key))}"
    return "" if found else f"set `{key}` to true"


def _scaler_switches(test: ast.AST) -> Iterator[ast.expr]:
    """What decides `scaler is not None` and `scaler.is_enabled()`."""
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


def _variables(nodes: list[ast.AST]) -> Iterator[tuple[str, object]]:
    """The environment variables that some code reads, each with its default."""
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Call) and api(node) in _ENVIRONMENT:
            yield str(literal(argument(node, 0, "key"))), literal(argument(node, 1, "default"))
        elif isinstance(node, ast.Subscript) and "os.environ" in library_names(node.value):
            yield str(literal(node.slice)), None
        elif isinstance(node, ast.Compare) and "os.environ" in library_names(node.comparators[0]):
            yield str(literal(node.left)), None


def instruction_for(switch: ast.expr) -> str:
    """How to make a condition true; nothing if it is so wherever the hardware allows."""
    values = origin(switch)
    if key := key_for(switch):
        return _instruction_for_key(switch, key)
    nodes = [value.node for value in values if isinstance(value, AllocationSite)]
    for name, default in _variables([switch, *nodes]):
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


def _is_quantity(node: ast.AST) -> bool:
    """`amp` is as often an amplitude: something that is computed with, or has a float's value.

    An option that takes a word, such as `no`, is no yes or no either.
    """
    option = option_named(node, last_name(node))
    kind = last_name(argument(option, None, "type")) if option else ""
    is_float = any(isinstance(value, float) for value in constants(node))
    is_array = any(fact.kind in ("torch", "numpy") for fact in dtype_of(node))
    is_word = option and isinstance(literal(argument(option, None, "default")), str)
    return (
        kind == "float"
        or bool(is_word)
        or is_float
        or is_array
        or isinstance(parent(node), ast.BinOp)
    )


def _own_switches(at: ast.stmt) -> Iterator[Switch]:
    module = module_of(at)
    named: list[ast.AST] = [
        *(n for name, nodes in module.attributes.items() if _SWITCH.fullmatch(name) for n in nodes),
        *(n for name, nodes in module.names.items() if _SWITCH.fullmatch(name) for n in nodes),
        *(n for name, own in module.scope.bindings.items() if _SWITCH.fullmatch(name) for n in own),
        *(n for n in module.all(ast.Subscript) if _SWITCH.fullmatch(str(literal(n.slice)))),
    ]
    named = [node for node in named if isinstance(node, ast.expr)]
    quantities = {text(node) for node in named if _is_quantity(node)}
    for node in (node for node in named if text(node) not in quantities):
        is_value = not call_of(node) and not isinstance(parent(node), ast.Attribute)
        if isinstance(node, ast.expr) and is_value and is_simple(node) and is_visible(node, at):
            is_data = all(
                isinstance(value, AllocationSite | Part | Unknown) for value in origin(node)
            )
            if is_data and not any(isinstance(value, str) for value in constants(node)):
                stored = getattr(parent(node), "value", None) if is_store(node) else None
                instruction = instruction_for(node) or (instruction_for(stored) if stored else "")
                yield Switch(text(node), instruction=instruction)
    options = (
        c for f in program_files(module, "add_argument") for c in method_calls(f, "add_argument")
    )
    for option in options:
        key = _destination(option)
        if _SWITCH.fullmatch(key) and argument(option, None, "action"):
            for owner in _namespaces(module, module_of(option)):
                if is_simple(owner) and is_visible(owner, at):
                    yield Switch(f"{text(owner)}.{key}", instruction=_instruction_for_key(at, key))


def _namespaces(module: Module, parser: Module) -> Iterator[ast.expr]:
    """What holds, in `module`, the arguments that `parser` has parsed, and never anything else."""
    parsed = method_calls(parser, "parse_args")
    if module is parser:
        yield from (target for call in parsed for target in getattr(parent(call), "targets", ()))
    read = (node.value for nodes in module.attributes.values() for node in nodes)
    for node in filter(last_name, read):
        if (values := origin(node)) and all(getattr(v, "node", None) in parsed for v in values):
            yield node


def own_switch_at(at: ast.stmt) -> Switch | None:
    return next(_own_switches(at), None)


def has_bfloat16(module: Module) -> str:
    """Whether the GPU has it in hardware. From torch 2.3, those that lack it emulate it slowly."""
    is_old = may_be_older_than(module, "torch", (2, 3))
    return "{torch}.cuda.get_device_capability()[0] >= 8" if is_old else HAS_BFLOAT16


def new_switch(at: ast.AST, condition: str, home: Module | None = None) -> Switch:
    """`condition` says where the precision can run, with `{torch}` for the package.

    The switch is defined in `home`, or else in the file of `at`.
    """
    home = home or module_of(at)
    place = at if home is module_of(at) else home.tree.body[-1]
    first, asks = first_code(place), "{torch}" in condition
    is_late = asks and (is_optional(first, "torch") or chooses_gpu_after(first))
    edits: list[Edit] = []
    if NAME not in home.scope.bindings:
        torch = spell(first, "torch") if asks and not is_late else None
        value = condition.format(torch=torch.text) if torch else "True"
        lines = ["# Set this to False to compute in float32.", f"{NAME} = {value}"]
        edits += (*(torch.edits if torch else ()), *define(place, lines))
    if not is_late:
        return Switch(NAME, tuple(edits))
    function = helper(at, _LATE % condition)
    return Switch(f"{NAME} and {function.text}()", (*edits, *function.edits))


def import_of(name: str, home: Module, at: ast.AST) -> list[Edit] | None:
    """Import a global of `home` into the file of `at`, if that takes other names from it."""
    module = module_of(at)
    for statement in module.tree.body:
        if isinstance(statement, ast.ImportFrom) and name not in module.scope.bindings:
            source = names.import_source(statement)
            if isinstance(source, Package) and names.module_behind(source) is home:
                return add_imported_name(statement, name)
    return None


def _imported_loops(module: Module) -> list[Module]:
    project = module.project
    paths = closure([module.path], project.imports.imported) - {module.path}
    paths &= project.workspace.editable.intersection(project.mentioning("backward"))
    return list(filter(trainings, project.modules(sorted(paths))))


def switch_at(at: ast.stmt, condition: str) -> Switch:
    """A file that imports another with a training loop takes its switch from there."""
    if own := own_switch_at(at):
        return own
    for other in _imported_loops(module_of(at)):
        if not _imported_loops(other) and (edits := import_of(NAME, other, at)):
            shared = new_switch(at, condition, other)
            return Switch(shared.text, (*shared.edits, *edits))
    return new_switch(at, condition)
