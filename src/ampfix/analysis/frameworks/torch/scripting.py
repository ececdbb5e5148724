"""The programs that use TorchScript, which compiles only some of torch."""

import ast

from ampfix.analysis.library.names import words
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.nodes import module_of
from ampfix.analysis.values.references import library_references

_SCRIPTING = words("script script_method ScriptModule export ignore unused Final", "torch.jit.")


def _scripted_programs(project: Project) -> Programs:
    modules = project.modules(project.mentioning("jit"))
    found = (node for module in modules for node, _ in library_references(module, *_SCRIPTING))
    return Programs.holding(project, found)


def may_be_scripted(node: ast.AST) -> bool:
    """Whether TorchScript is used in a program that `node` runs in."""
    return module_of(node).project.once(_scripted_programs).at(node) is not None
