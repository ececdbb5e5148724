"""The programs that use TorchScript, torch.fx or the meta device, which support part of torch."""

import ast
import re
from collections.abc import Iterable, Iterator

from ampfix.analysis.library.names import words
from ampfix.analysis.library.torch import META_CONTEXTS, SCRIPTERS, TRACERS
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.nodes import module_of
from ampfix.analysis.values.references import library_references

_SCRIPTING = words(
    "script script_method script_if_tracing ScriptModule export ignore unused Final", "torch.jit."
)
_TRACING = words("Tracer wrap Proxy GraphModule", "torch.fx.")
_META = re.compile(rb"""(?m)^[^#\n]*?(?:device\w*\s*[=(]|\.to\(|\bin [(\[].*?)\s*["']meta["']""")


def _named(project: Project, names: Iterable[str]) -> Iterator[ast.AST]:
    for name in sorted(names):
        for module in project.modules(project.mentioning(name)):
            yield from (*module.names.get(name, ()), *module.attributes.get(name, ()))
            yield from (alias for alias in module.all(ast.alias) if alias.name == name)


def _referred_to(project: Project, word: str, apis: Iterable[str]) -> Iterator[ast.AST]:
    for module in project.modules(project.mentioning(word)):
        yield from (node for node, _ in library_references(module, *apis))


def _scripted_programs(project: Project) -> Programs:
    found = *_referred_to(project, "jit", _SCRIPTING), *_named(project, SCRIPTERS)
    return Programs.holding(project, found)


def _traced_programs(project: Project) -> Programs:
    found = *_referred_to(project, "fx", _TRACING), *_named(project, TRACERS)
    return Programs.holding(project, found)


def _meta_programs(project: Project) -> Programs:
    paths = (path for path in project.mentioning("meta") if _META.search(project.code(path)))
    trees = (module.tree for module in project.modules(paths))
    return Programs.holding(project, (*trees, *_named(project, META_CONTEXTS)))


def may_be_scripted(node: ast.AST) -> bool:
    """Whether TorchScript is used in a program that `node` runs in."""
    return module_of(node).project.once(_scripted_programs).at(node) is not None


def may_be_traced(node: ast.AST) -> bool:
    """Whether torch.fx may run `node` on proxies, which have no real dtype or device."""
    return module_of(node).project.once(_traced_programs).at(node) is not None


def may_be_on_meta(node: ast.AST) -> bool:
    """Whether `node` may run on the meta device, whose tensors have no values and no autocast."""
    return module_of(node).project.once(_meta_programs).at(node) is not None
