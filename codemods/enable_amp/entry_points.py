"""Finds the files that are run as programs, and the code that each of them may execute."""

import ast
from collections.abc import Iterator
from functools import partial

from ampfix.analysis.frameworks.start_up import loaded
from ampfix.analysis.graphs import reachable
from ampfix.analysis.project import Project
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Def,
    arguments,
    is_main_guard,
    last_name,
    module_of,
    parent,
    walk_running,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import Class, Function
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.calls import library_calls, method_calls, receiver, targets
from ampfix.analysis.values.origins import origin
from ampfix.codemods.enable_amp.lookups import unless_cut_off


def may_be_run(project: Project, path: str) -> bool:
    """Whether a file is a notebook, has a main guard, or is imported by nothing but tests."""
    if project.is_test(path) or path.rpartition("/")[2] in ("__init__.py", "setup.py"):
        return False
    importers = project.imports.importers.get(path, ())
    return path in project.mentioning("__main__") or all(project.is_test(p) for p in importers)


def modules_with(project: Project, *names: str) -> list[Module]:
    """The files, other than tests, that may refer to one of `names`."""
    return list(project.modules(p for p in project.holding(names) if not project.is_test(p)))


def program_files(module: Module, *names: str, anywhere: bool = False) -> list[Module]:
    """The non-test files of the programs that include `module`.

    With `names`, only those that mention one of them. With `anywhere`, of the whole repository.
    """
    project = module.project.repository if anywhere else module.project
    together = module.project.imports.together(module.path)
    named = project.holding(names) if names else sorted(together)
    paths = (path for path in named if anywhere or path in together)
    return list(project.modules(path for path in paths if not project.is_test(path)))


def program_method_calls(module: Module, name: str) -> list[ast.Call]:
    """The calls of a method in the programs that include `module`."""
    return [call for file in program_files(module, name) for call in method_calls(file, name)]


def entry_files(project: Project, *words: str) -> list[str]:
    """The programs that mention one of these words, or import a file that does."""
    named = {path for word in words for path in project.mentioning(word)}
    users = closure(named, project.imports.importers)
    return sorted(path for path in users if may_be_run(project, path))


def _bound_methods(project: Project) -> dict[str, list[ast.expr]]:
    """By name, the functions of `model.name = MethodType(function, model)`."""
    found: dict[str, list[ast.expr]] = {}
    for module in project.modules(project.holding(["MethodType"])):
        for call, _ in library_calls(module, "types.MethodType"):
            for target in getattr(parent(call), "targets", ()):
                found.setdefault(last_name(target), []).extend(call.args[:1])
    return found


def _callees(call: ast.Call) -> list[ast.AST]:
    """The functions that a call runs, including those that are passed to it as callbacks."""
    is_bound = last_name(call.func) == "MethodType" and isinstance(parent(call), ast.Assign)
    bound = module_of(call).project.once(_bound_methods).get(last_name(call.func), [])
    named = filter(last_name, [] if is_bound else [*arguments(call), *bound])
    passed = (value for given in named for value in origin(given))
    functions = (value.node for value in passed if isinstance(value, Function))
    return [*(frame.function for frame in targets(call)), *functions]


def _callees_by_name(call: ast.Call) -> list[ast.AST]:
    """The imported functions that match a call by name. A fallback for a cut-off."""
    module, names = module_of(call), set(map(last_name, (call.func, *arguments(call))))
    files = module.project.modules(sorted(closure([module.path], module.project.imports.imported)))
    functions = (function for file in files for function in file.all(ast.FunctionDef))
    return [function for function in functions if function.name in names]


@query()
def entered(node: ast.AST) -> tuple[ast.AST, ...]:
    """The code that `node` executes: its callees, its callbacks and the files that it imports."""
    found: list[ast.AST] = []
    for inner in walk_running(node):
        if isinstance(inner, ast.Import | ast.ImportFrom):
            bodies = (module.tree.body for module in loaded(inner))
            found += (
                s for body in bodies for s in body if _is_executed(s) and not is_main_guard(s)
            )
        elif isinstance(inner, ast.Call):
            callees = unless_cut_off(inner, partial(_callees, inner))
            found += _callees_by_name(inner) if callees is None else callees
    return tuple(found)


def _is_executed(statement: ast.stmt) -> bool:
    return not isinstance(statement, Def)


def running_calls(*statements: ast.stmt) -> list[ast.Call]:
    """The calls that the statements may lead to, also through imports and `app.run(main)`."""
    starts: list[ast.AST] = [statement for statement in statements if _is_executed(statement)]
    return [call for node in reachable(starts, entered) for call in own_calls(node)]


def _entered_or_called_back(node: ast.AST) -> Iterator[ast.AST]:
    yield from entered(node)
    for call in own_calls(node):
        named = receiver(call) if last_name(call.func) == "apply" else call.func
        for callee in unless_cut_off(call, partial(origin, named)) or ():
            if isinstance(callee, Class) and classes.library_bases(callee.node):
                yield from (m for cls in classes.lineage(callee.node) for m in classes.methods(cls))


def running_code(module: Module) -> list[ast.AST]:
    """The code that a program may execute, including methods that libraries call back."""
    starts: list[ast.AST] = [statement for statement in module.tree.body if _is_executed(statement)]
    return list(reachable(starts, _entered_or_called_back))
