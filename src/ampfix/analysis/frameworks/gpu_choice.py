"""Whether a program chooses its GPU after some point. Its first CUDA call fixes that choice."""

import ast

from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import Def, ancestors, module_of, parent, start_of

VISIBLE = "CUDA_VISIBLE_DEVICES"
_LAUNCHERS = ("multiprocessing", "init_process_group", "set_device")


def launches(module: Module) -> bool:
    """Whether a program that runs a file starts processes, or gives each a GPU of its own."""
    users = closure([module.path], module.project.imports.importers)
    return any(users.intersection(module.project.mentioning(word)) for word in _LAUNCHERS)


def hides_gpus_after(statement: ast.stmt) -> bool:
    """Whether a program may set `CUDA_VISIBLE_DEVICES` after a top-level statement."""
    module = module_of(statement)
    project = module.project
    choosers = project.imports.together(module.path).intersection(project.mentioning(VISIBLE))
    if choosers != {module.path}:
        return bool(choosers)
    named: list[ast.AST] = [node for node in module.all(ast.Constant) if node.value == VISIBLE]
    named += (keyword for keyword in module.all(ast.keyword) if keyword.arg == VISIBLE)
    tops = (top for node in named for top in ancestors(node) if parent(top) is module.tree)
    return any(
        isinstance(top, Def | ast.ClassDef) or start_of(top) >= start_of(statement) for top in tops
    )


def chooses_gpu_after(statement: ast.stmt) -> bool:
    return launches(module_of(statement)) or hides_gpus_after(statement)
