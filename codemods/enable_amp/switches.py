"""The variable that turns a program's mixed precision on and off: an existing one, or `USE_AMP`."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.gpu_choice import chooses_gpu_after
from ampfix.analysis.frameworks.torch.steps import trainings
from ampfix.analysis.frameworks.versions import may_be_older_than
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module, per_file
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
from ampfix.analysis.values.origins import constants, origin
from ampfix.codemods.enable_amp.devices import is_visible
from ampfix.codemods.enable_amp.entry_points import program_method_calls
from ampfix.codemods.enable_amp.existing_switches import (
    instruction_for,
    instruction_for_key,
    option_destination,
    option_named,
)
from ampfix.edits.helpers import define, first_code, helper, is_optional
from ampfix.edits.new_imports import add_imported_name
from ampfix.edits.spelling import spell
from ampfix.results import State
from ampfix.sources.source import Edit

NAME = "USE_AMP"
HAS_GPU = "{torch}.cuda.is_available()"
HAS_BFLOAT16 = "{torch}.cuda.is_bf16_supported(including_emulation=False)"
_SUPPORTS_AMP = '''
    def supports_amp():
        """Whether the GPU has the precision. Asking starts CUDA, so it is not done on import."""
        return %s
'''
_SWITCH = re.compile(r"(?i)(use_|enable_)?(amp|autocast|mixed_precision)")


@dataclass(frozen=True, slots=True)
class Switch:
    text: str
    edits: tuple[Edit, ...] = ()
    instruction: str = ""
    """What the user must do to turn it on. Empty if it is on."""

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


def _is_quantity(node: ast.AST) -> bool:
    """Whether a variable such as `amp` is no boolean, but an amplitude or a string option."""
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


@per_file
def _named_like_switches(tree: ast.Module) -> list[ast.expr]:
    module = module_of(tree)
    named: list[ast.AST] = [
        *(n for name, nodes in module.attributes.items() if _SWITCH.fullmatch(name) for n in nodes),
        *(n for name, nodes in module.names.items() if _SWITCH.fullmatch(name) for n in nodes),
        *(n for name, own in module.scope.bindings.items() if _SWITCH.fullmatch(name) for n in own),
        *(n for n in module.all(ast.Subscript) if _SWITCH.fullmatch(str(literal(n.slice)))),
    ]
    return [node for node in named if isinstance(node, ast.expr)]


def _existing_switches(at: ast.stmt) -> Iterator[Switch]:
    module = module_of(at)
    named = _named_like_switches(module.tree)
    quantities = {text(node) for node in named if _is_quantity(node)}
    for node in (node for node in named if text(node) not in quantities):
        is_value = not call_of(node) and not isinstance(parent(node), ast.Attribute)
        if is_value and is_simple(node) and is_visible(node, at):
            is_data = all(
                isinstance(value, AllocationSite | Part | Unknown) for value in origin(node)
            )
            if is_data and not any(isinstance(value, str) for value in constants(node)):
                stored = getattr(parent(node), "value", None) if is_store(node) else None
                instruction = instruction_for(node) or (instruction_for(stored) if stored else "")
                yield Switch(text(node), instruction=instruction)
    for option in program_method_calls(module, "add_argument"):
        key = option_destination(option)
        if _SWITCH.fullmatch(key) and argument(option, None, "action"):
            for owner in _parsed_arguments(module, module_of(option)):
                if is_simple(owner) and is_visible(owner, at):
                    yield Switch(f"{text(owner)}.{key}", instruction=instruction_for_key(at, key))


def _parsed_arguments(module: Module, parser: Module) -> Iterator[ast.expr]:
    """The expressions in `module` that always hold the result of `parser`'s `parse_args()`."""
    parsed = method_calls(parser, "parse_args")
    if module is parser:
        yield from (target for call in parsed for target in getattr(parent(call), "targets", ()))
    read = (node.value for nodes in module.attributes.values() for node in nodes)
    for node in filter(last_name, read):
        if (values := origin(node)) and all(getattr(v, "node", None) in parsed for v in values):
            yield node


def existing_switch_at(at: ast.stmt) -> Switch | None:
    return next(_existing_switches(at), None)


def has_bfloat16(module: Module) -> str:
    """Code that tests for native bfloat16. From torch 2.3 on, older GPUs emulate it slowly."""
    is_old = may_be_older_than(module, "torch", (2, 3))
    return "{torch}.cuda.get_device_capability()[0] >= 8" if is_old else HAS_BFLOAT16


def new_switch(at: ast.AST, condition: str, home: Module | None = None) -> Switch:
    """Define `USE_AMP` in `home`, or else in the file of `at`.

    `condition` tests for hardware support, with `{torch}` for the package's name.
    """
    home = home or module_of(at)
    place = at if home is module_of(at) else home.tree.body[-1]
    first, queries_gpu = first_code(place), "{torch}" in condition
    is_deferred = queries_gpu and (is_optional(first, "torch") or chooses_gpu_after(first))
    edits: list[Edit] = []
    if NAME not in home.scope.bindings:
        torch = spell(first, "torch") if queries_gpu and not is_deferred else None
        value = condition.format(torch=torch.text) if torch else "True"
        lines = ["# Set this to False to compute in float32.", f"{NAME} = {value}"]
        edits += (*(torch.edits if torch else ()), *define(place, lines))
    if not is_deferred:
        return Switch(NAME, tuple(edits))
    function = helper(at, _SUPPORTS_AMP % condition)
    return Switch(f"{NAME} and {function.text}()", (*edits, *function.edits))


def import_of(name: str, home: Module, at: ast.AST) -> list[Edit] | None:
    """Import a global of `home` into the file of `at`, if that already imports from it."""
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
    """An existing switch, or else that of an imported file with a training loop, or a new one."""
    if own := existing_switch_at(at):
        return own
    for other in _imported_loops(module_of(at)):
        if not _imported_loops(other) and (edits := import_of(NAME, other, at)):
            shared = new_switch(at, condition, other)
            return Switch(shared.text, (*shared.edits, *edits))
    return new_switch(at, condition)
