"""Which Keras a file runs on: Keras 3, or Keras 2 (`tf_keras`, and TensorFlow up to 2.15)."""

import ast
import re
from dataclasses import dataclass

from ampfix.analysis.frameworks.versions import Requirement, Version, requirements
from ampfix.analysis.project import Project
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import last_name, module_of, parent
from ampfix.analysis.values.names import imported_names
from ampfix.analysis.values.origins import library_names
from ampfix.rule import Site

_LEGACY_SWITCH = re.compile(
    rb"""(?im)^[^#\n]*?TF_USE_LEGACY_KERAS["']?\]?[ \t]*[=,: ][ \t]*["']?(?:1|true)"""
)
_KERAS_2_MODULES = re.compile(
    r"(tf_keras|tensorflow\.python\.keras|keras\.(engine|legacy|layers\.core))\b"
)
_KERAS_3_NAMES = re.compile(r"keras\.(ops|config|random|dtype_policies|DTypePolicy)\b")


@dataclass(frozen=True, slots=True)
class Generation:
    number: int
    """The major version, 2 or 3; 0 if nothing shows which."""
    shown_by: ast.AST | Site | None = None


def keras_generation(node: ast.AST) -> Generation:
    return _of_file(module_of(node).tree)


@query()
def _of_file(tree: ast.Module) -> Generation:
    module = module_of(tree)
    project = module.project
    if "keras" in project.settings.target:
        return _by_version(requirements(project, "keras"), (3,)) or Generation(0)
    imported = imported_names(module)
    if found := next((at for name, at in imported if _KERAS_2_MODULES.match(name)), None):
        return Generation(2, found)
    standalone = next((at for name, at in imported if name.partition(".")[0] == "keras"), None)
    if not standalone and (switch := project.once(_legacy_switch)):
        return Generation(2, switch)
    if "tf_keras" in project.settings.target and not standalone:
        return Generation(2)
    for package, first in (("keras", (3,)), ("tensorflow", (2, 16))):
        if declared := _by_version(requirements(project, package, module.path), first):
            return declared
    if found := standalone or _keras_3_name(module):
        return Generation(3, found)
    return _of_program(module)


def policy_package(spelled: str, at: ast.AST) -> str:
    """`keras` or `tf_keras`, each with its own global policy, if a name surely comes from it."""
    if spelled.startswith("tensorflow.keras") and module_of(at).project.once(_legacy_switch):
        return "tf_keras"
    package = spelled.partition(".")[0]
    return package if package in ("keras", "tf_keras") else ""


def _by_version(declared: list[Requirement], first: Version) -> Generation | None:
    new = [r for r in declared if r.is_at_least(first)]
    old = [r for r in declared if r.is_older_than(first)]
    if bool(new) == bool(old):
        return None
    return Generation(3, new[0].site) if new else Generation(2, old[0].site)


def _keras_3_name(module: Module) -> ast.AST | None:
    for word in ("ops", "config", "random", "DTypePolicy"):
        found: list[ast.Attribute | ast.Name] = [*module.attributes.get(word, ())]
        for node in [*found, *module.names.get(word, ())]:
            may_be = isinstance(node, ast.Name) or last_name(node.value) == "keras"
            if may_be and any(map(_KERAS_3_NAMES.match, library_names(node))):
                return node
    return None


def _of_program(module: Module) -> Generation:
    """The Keras that the other files of the same program import, if they agree."""
    project = module.project
    together = project.imports.together(module.path)
    found: dict[int, ast.AST] = {}
    for number, package in ((2, "tf_keras"), (3, "keras")):
        for other in project.modules(sorted(together.intersection(project.mentioning(package)))):
            for name, at in imported_names(other):
                if name.partition(".")[0] == package and parent(at) is other.tree:
                    found.setdefault(number, at)
    return Generation(*found.popitem()) if len(found) == 1 else Generation(0)


def _legacy_switch(project: Project) -> Site | None:
    codes = {path: project.code(path) for path in project.mentioning("TF_USE_LEGACY_KERAS")}
    codes |= {path: source.code for path, source in project.workspace.support.items()}
    for path, code in codes.items():
        if b"TF_USE_LEGACY_KERAS" in code and (match := _LEGACY_SWITCH.search(code)):
            return Site(path, match.start())
    return None


def _older_than_2_4(node: ast.AST, package: str) -> list[Requirement]:
    module = module_of(node)
    found = requirements(module.project, package, module.path)
    return found if all(requirement.is_older_than((2, 4)) for requirement in found) else []


def is_keras_1(node: ast.AST) -> bool:
    """Whether `node` is written for Keras 1, which has no policies and takes no `dtype=`."""
    return _is_keras_1(module_of(node).tree)


@query(bottom=False)
def _is_keras_1(tree: ast.Module) -> bool:
    return any(found.allows_older_than((2,)) for found in _older_than_2_4(tree, "keras"))


def has_compute_dtype(node: ast.AST) -> bool:
    """Whether nothing shows a version before 2.4, whose layers lack `compute_dtype`."""
    return not (_older_than_2_4(node, "keras") or _older_than_2_4(node, "tensorflow"))
