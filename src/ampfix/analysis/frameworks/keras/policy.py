"""The precision that a Keras program asks for."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras.generations import is_keras_1
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project, is_in_test
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, module_of
from ampfix.analysis.values.abstract import AllocationSite, Frame
from ampfix.analysis.values.calls import library_calls
from ampfix.analysis.values.origins import origin

SETTER_WORDS = tuple(dict.fromkeys(name.rpartition(".")[2] for name in table.POLICY_SETTERS))
PURE_HALF = ("float16", "bfloat16")


def policy_calls(module: Module) -> list[ast.Call]:
    return [call for call, _ in library_calls(module, *table.POLICY_SETTERS)]


def floatx_calls(module: Module) -> list[ast.Call]:
    return [call for call, _ in library_calls(module, *table.FLOATX_SETTERS)]


def policy_names(call: ast.Call, frame: Frame | None = None) -> list[str]:
    """The policies or dtypes that a setter may be given; `""` for one that is unknown."""
    found = []
    for value in origin(argument(call, 0, "policy", "name", "value"), frame):
        match value:
            case AllocationSite(node=ast.Constant(value=str() as name)):
                found.append(name)
            case AllocationSite(node=ast.Call() as inner) if value.api in table.POLICY_CLASSES:
                found += policy_names(inner, value.frame)
            case AllocationSite(api="keras.mixed_precision.global_policy"):
                pass  # It restores a policy that was set elsewhere.
            case _:
                found.append("")
    return found


def setter_calls(project: Project) -> list[ast.Call]:
    """Every call that sets the policy or `floatx`. Call it through `project.once`."""
    modules = project.modules(project.holding([*SETTER_WORDS, "set_floatx"]))
    return [call for module in modules for call in (*policy_calls(module), *floatx_calls(module))]


def _setters_of(project: Project, *names: str) -> Iterator[ast.Call]:
    return (
        call for call in project.once(setter_calls) if not set(policy_names(call)).isdisjoint(names)
    )


def _fixed_precision_setters(project: Project) -> list[ast.Call]:
    half = (c for c in _setters_of(project, *PURE_HALF) if {*policy_names(c)} <= {*PURE_HALF})
    return [*_setters_of(project, "float64"), *half]


def _fixed_programs(project: Project) -> Programs:
    setters = _fixed_precision_setters(project)
    return Programs.holding(project, (call for call in setters if not is_in_test(call)))


def _fixed_programs_and_tests(project: Project) -> Programs:
    return Programs.holding(project, _fixed_precision_setters(project))


def has_fixed_precision(node: ast.AST) -> bool:
    """Whether no mixed policy reaches `node`: its programs are float64 or wholly half on purpose,
    or are written for Keras 1."""
    if is_in_test(node) and other_precision(node):
        return True
    fixed = module_of(node).project.once(_fixed_programs)
    is_fixed = fixed.at(node) and (fixed.only(node) or not mixed_policy(node))
    return bool(is_fixed) or is_keras_1(node)


def other_precision(node: ast.AST) -> ast.AST | None:
    """The call with which some program or test runs `node` in float64, or wholly in half."""
    return module_of(node).project.once(_fixed_programs_and_tests).at(node)


def _float64_tests(project: Project) -> Programs:
    tests = filter(project.is_test, project.holding(["float64", "double"]))
    return Programs.holding(project, (module.tree for module in project.modules(tests)))


def may_get_float64(node: ast.AST) -> bool:
    """Whether code may also be given float64, so that a fix must not hard-code float32."""
    return bool(other_precision(node) or module_of(node).project.once(_float64_tests).at(node))


def _float16_programs(project: Project) -> Programs:
    setters = _setters_of(project, "mixed_float16")
    return Programs.holding(project, (call for call in setters if not is_in_test(call)))


def _mixed_programs(project: Project) -> Programs:
    return Programs.holding(project, _setters_of(project, "mixed_float16", "mixed_bfloat16", ""))


def float16_policy(node: ast.AST) -> ast.AST | None:
    """The call that sets `mixed_float16` in a program, other than a test, that runs `node`."""
    return module_of(node).project.once(_float16_programs).at(node)


def mixed_policy(node: ast.AST) -> ast.AST | None:
    """The call that sets, or may set, a mixed policy in a program that `node` runs in."""
    return module_of(node).project.once(_mixed_programs).at(node)


def is_bfloat16_program(node: ast.AST) -> bool:
    setter = mixed_policy(node)
    names = policy_names(setter) if isinstance(setter, ast.Call) else []
    return "mixed_bfloat16" in names and not float16_policy(node)
