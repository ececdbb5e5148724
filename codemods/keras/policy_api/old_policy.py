"""Where a repository uses `keras.mixed_precision.experimental`, which TensorFlow 2.9 removed."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from ampfix.analysis.frameworks.keras.policy import policy_calls
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.library.names import canonical
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import ancestors, argument, call_of, parent
from ampfix.analysis.values.origins import api, library_names, origin
from ampfix.analysis.values.references import library_references

_NEW = "keras.mixed_precision"
_OLD = f"{_NEW}.experimental"
_SETTERS = (f"{_OLD}.set_policy", f"{_NEW}.set_policy")
_NO_SCALE = (
    "`loss_scale` no longer exists: drop it for dynamic scaling, which is the default, or give "
    "LossScaleOptimizer an `initial_scale`"
)


@dataclass(slots=True)
class OldUses:
    """One file's uses of the old API."""

    namespaces: list[ast.Attribute] = field(default_factory=list)
    """Each `mixed_precision.experimental`."""
    imports: list[ast.Import | ast.ImportFrom] = field(default_factory=list)
    setters: list[ast.Attribute] = field(default_factory=list)
    obstacles: list[tuple[ast.AST, str]] = field(default_factory=list)

    @property
    def places(self) -> list[ast.AST]:
        return [*self.imports, *self.namespaces, *self.setters]


def old_uses(project: Project) -> dict[str, OldUses]:
    """By file. Call it through `project.once`."""
    named = set(project.mentioning("experimental")) & set(project.mentioning("mixed_precision"))
    named.update(project.mentioning("set_policy"))
    if named:
        named.update(project.holding(["loss_scale", "get_layer_policy"]))
    found = {module.path: _of_file(module) for module in project.modules(sorted(named))}
    return {
        path: uses
        for path, uses in found.items()
        if (uses.places or uses.obstacles) and not _needs_old_api(project, path)
    }


def _needs_old_api(project: Project, path: str) -> bool:
    """The present names came with TensorFlow 2.4."""
    return any(r.is_older_than((2, 4)) for r in requirements(project, "tensorflow", path))


def names_namespace(dotted: str) -> bool:
    return canonical(dotted) == _OLD


def _of_file(module: Module) -> OldUses:
    uses = OldUses(obstacles=list(_obstacles(module)))
    named = module.attributes.get("experimental", ())
    uses.namespaces += (node for node in named if _OLD in library_names(node))
    setters = module.attributes.get("set_policy", ())
    uses.setters += (node for node in setters if not set(library_names(node)).isdisjoint(_SETTERS))
    for plain in module.all(ast.Import):
        uses.imports += [plain] if any(names_namespace(a.name) for a in plain.names) else []
    for source in module.all(ast.ImportFrom):
        whole = [names_namespace(f"{source.module}.{alias.name}") for alias in source.names]
        if any(whole) or names_namespace(source.module or ""):
            uses.imports.append(source)
        if (any(whole) and len(whole) > 1) or (
            source in uses.imports and source.names[0].name == "*"
        ):
            uses.obstacles.append((source, f"import the names from `{_NEW}` itself"))
    return OldUses() if _is_fallback(module, uses) else uses


def _is_fallback(module: Module, uses: OldUses) -> bool:
    """Whether the file chooses between the old names and the present ones."""
    has_new = any(api(call) not in _SETTERS for call in policy_calls(module))
    guards = (ast.If, ast.Try, ast.IfExp)
    guarded = (any(isinstance(a, guards) for a in ancestors(node)) for node in uses.places)
    return has_new and all(guarded)


def _obstacles(module: Module) -> Iterator[tuple[ast.AST, str]]:
    for node, _ in library_references(module, f"{_OLD}.Policy", f"{_OLD}.LossScaleOptimizer"):
        if (call := call_of(node)) and (scale := argument(call, 1, "loss_scale")):
            yield scale, _NO_SCALE
    for node, _ in library_references(module, f"{_OLD}.get_layer_policy"):
        yield node, "`get_layer_policy(layer)` is now `layer.dtype_policy`"
    for read in module.attributes.get("loss_scale", ()):
        is_old = any(getattr(value, "api", "").startswith(_OLD) for value in origin(read.value))
        if is_old and not isinstance(parent(read), ast.keyword):
            yield read, _NO_SCALE
