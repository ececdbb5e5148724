"""The programs whose networks are not float32, and the calls that ask for float64."""

import ast
from collections.abc import Callable, Collection, Iterator
from itertools import islice

from ampfix.analysis.graphs import reachable
from ampfix.analysis.project import Project
from ampfix.analysis.queries import AnswerIndex, locally
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    call_of,
    enclosing,
    function_of,
    last_name,
    literal,
    method_call_on,
    module_of,
    parent,
    statement_of,
    text,
)
from ampfix.analysis.tensors.dtypes import cast_to, dtype_names, named_dtypes, of_values
from ampfix.analysis.tensors.facts import HALVES
from ampfix.analysis.tensors.operations import method_call
from ampfix.analysis.tensors.torch.operations import has_weights, is_forward, is_module
from ampfix.analysis.values.abstract import AllocationSite, Values
from ampfix.analysis.values.call_graph import entered_functions
from ampfix.analysis.values.calls import (
    frames_into,
    library_calls,
    method_calls,
    receiver,
    spread_values,
    statement_call,
)
from ampfix.analysis.values.flow import Flow
from ampfix.analysis.values.frames import enter
from ampfix.analysis.values.origins import api, constants, library_names, merged_origin, origin

WORDS = ("float64", "double", "DoubleTensor")
_DEFAULTS = ("torch.set_default_dtype", "torch.set_default_tensor_type")
_GRADCHECKS = ("torch.autograd.gradcheck", "torch.autograd.gradgradcheck")
_CONVERSION_WORDS = ("torch", "nn", "to", "type", "double", "half", "bfloat16", "precision")
"""The dtype may come through a variable, so a file need not name it to choose it."""


class _ProgramSearch:
    """Looks for evidence in the files that run with some code, tests aside, until it has some."""

    def __init__(
        self, project: Project, find: Callable[[Module], Iterator[ast.Call]], words: Collection[str]
    ) -> None:
        """Files that hold one of `words` are read first."""
        self._project, self._find = project, find
        self._candidates = dict.fromkeys(
            [*project.holding(words), *project.holding(_CONVERSION_WORDS)]
        )
        self._searched: set[str] = set()
        self._found: AnswerIndex[str, ast.Call] = AnswerIndex()

    def at(self, node: ast.AST) -> ast.Call | None:
        project, imports = self._project, self._project.imports

        def users(path: str) -> Iterator[str]:
            return (user for user in imports.importers.get(path, ()) if not project.is_test(user))

        together = closure(reachable([module_of(node).path], users), imports.imported)
        modules = project.modules(path for path in self._candidates if path in together)
        return next((call for module in modules for call in self._in(module)), None)

    def _in(self, module: Module) -> list[ast.Call]:
        if module.path not in self._searched:
            self._searched.add(module.path)
            first = ((module.path, call) for call in islice(self._find(module), 1))
            self._found.search(module.tree, lambda: first)
        return self._found[module.path]


def _float64_search(project: Project) -> _ProgramSearch:
    return _ProgramSearch(project, _float64_evidence, WORDS)


def _half_search(project: Project) -> _ProgramSearch:
    words = ("half", "bfloat16", "float16")

    def find(module: Module) -> Iterator[ast.Call]:
        is_named = any(word in module.attributes for word in words)
        return _conversions(module, words[:2], HALVES) if is_named else iter(())

    return _ProgramSearch(project, find, words)


def _unknown_dtype_search(project: Project) -> _ProgramSearch:
    return _ProgramSearch(project, lambda module: _conversions(module, (), {""}), ["dtype"])


def float64_program(node: ast.AST) -> ast.Call | None:
    """What shows that a program which runs `node` may have float64 networks."""
    return module_of(node).project.once(_float64_search).at(node)


def half_program(node: ast.AST) -> ast.Call | None:
    """The same for half weights."""
    return module_of(node).project.once(_half_search).at(node)


def unknown_dtype_program(node: ast.AST) -> ast.Call | None:
    """The same for weights of a dtype that the source does not show, as from a config file."""
    return module_of(node).project.once(_unknown_dtype_search).at(node)


def float64_test(node: ast.AST) -> ast.Call | None:
    """What shows that a test runs the function round `node` in float64."""
    project = module_of(node).project
    users = closure([module_of(node).path], project.imports.importers)
    named = project.holding([*WORDS, "gradcheck", "gradgradcheck"])
    for test in project.modules(filter(project.is_test, sorted(users.intersection(named)))):
        for call in _float64_evidence(test):
            checked = origin(argument(call, 0)) if api(call) in _GRADCHECKS else ()
            starts: list[ast.AST] = [function_of(call) or statement_of(call)]
            starts += (
                frame.function for value in checked for frame in frames_into(value, None, None)
            )
            if (function_of(node) or node) in reachable(starts, entered_functions):
                return call
    return None


def _float64_evidence(module: Module) -> Iterator[ast.Call]:
    for call, name in library_calls(module, *_DEFAULTS, *_GRADCHECKS):
        # A default that cannot be read off the source is seldom set in order to keep float32.
        if name in _GRADCHECKS or not {"float64", ""}.isdisjoint(named_dtypes(argument(call, 0))):
            yield call
    yield from _conversions(module, ["double"], {"float64"})
    for keyword in module.all(ast.keyword):
        built = parent(keyword)
        if keyword.arg not in ("dtype", "precision", None) or not isinstance(built, ast.Call):
            continue
        if keyword.arg == "precision":
            yield from [built] if {64, "64", "64-true"} & set(constants(keyword.value)) else []
        elif has_weights(AllocationSite(built, None, api(built))):
            yield from [built] if "float64" in _dtype_options(built) else []


def _conversions(
    module: Module, methods: Collection[str], dtypes: Collection[str]
) -> Iterator[ast.Call]:
    """The calls that may convert a network to one of `dtypes`. The cheapest tests come first."""
    for call in method_calls(module, *methods, "to", "type"):
        only = call.args[0] if len(call.args) == 1 and not call.keywords else None
        if "device" in last_name(only).lower() or locally(call, _converts_tensor):
            continue
        named = (*(cast_to(method_call(call), None) or ()), *_dtype_options(call))
        named = named or (("",) if any(map(_is_some_dtype, call.args)) else ())
        if any(name in dtypes for name in named) and _converts_network(call):
            yield call


def _is_some_dtype(given: ast.expr) -> bool:
    """Whether an argument of `.to()` that cannot be read is a dtype, and not a device."""
    sources = (getattr(value, "node", None) for value in origin(given))
    lookups = (n for n in sources if isinstance(n, ast.Call) and api(n) == "builtins.getattr")
    is_from_torch = any(library_names(argument(call, 0)) == ["torch"] for call in lookups)
    return is_from_torch or "dtype" in text(given).lower()


def _dtype_options(call: ast.Call) -> list[str]:
    """What `dtype=` may be, given by name or in `**options`."""
    values = [*origin(argument(call, None, "dtype")), *spread_values(call, "dtype")]
    return [name for value in values for name in dtype_names(value)]


def _converts_tensor(call: ast.Call) -> bool:
    """Whether its own function shows that a conversion is of a tensor, and not of weights."""
    if _stores_weights(call) or statement_call(call):
        return False
    owners = merged_origin(receiver(call))
    if any(map(is_module, owners)):
        return False
    if is_forward(function_of(call)) or isinstance(parent(call), ast.BinOp | ast.Compare):
        return True
    return _may_be_array(owners)


def _may_be_array(values: Values) -> bool:
    """The first value that shows it ends the search."""
    return any(fact.kind for value in values for fact in of_values([value]))


def _stores_weights(call: ast.Call) -> bool:
    """`p.data = p.data.double()`, over the parameters."""
    match parent(call):
        case ast.Assign(targets=[ast.Attribute(attr="data")]):
            loops = (above.iter for above in enclosing(call) if isinstance(above, ast.For))
            return any("parameters" in text(iterated) for iterated in loops)
    return False


def _converts_network(call: ast.Call) -> bool:
    owners = merged_origin(receiver(call))
    if _stores_weights(call) or any(map(is_module, owners)):
        return True
    if _may_be_array(owners):
        return False
    # Only a network is converted in place, is called, or has parameters.
    function = function_of(call)
    return statement_call(call) or any(
        call_of(use.node) or (method_call_on(use.node) or ("",))[0] == "parameters"
        for use in Flow([call], within=enter(function) if function else None)
        if not use.path
    )


def explicit_float64(module: Module) -> Iterator[tuple[ast.Call, ast.expr | None]]:
    """Each call that asks for float64, with the argument that says so (None for `.double()`)."""
    for call in module.all(ast.Call):
        method = call.func.attr if isinstance(call.func, ast.Attribute) else ""
        if method == "double" and not call.args and not api(call):
            yield call, None
            continue
        given = argument(call, None, "dtype")
        if given is None and method in ("to", "type", "astype") and call.args:
            given = call.args[-1]
        if method == "DoubleTensor":
            given = call.func
        name = last_name(given) or literal(given)
        if (name in WORDS or isinstance(given, ast.Name)) and named_dtypes(given) == ["float64"]:
            yield call, given
