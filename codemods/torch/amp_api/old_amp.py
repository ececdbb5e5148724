"""The uses of `torch.cuda.amp` and `torch.cpu.amp`, which `torch.amp` has replaced."""

import ast
import re
from dataclasses import dataclass

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    ancestors,
    argument,
    block_of,
    call_of,
    last_name,
    parent,
    passed_to,
    position,
    statement_of,
    text,
)
from ampfix.analysis.values import references
from ampfix.analysis.values.calls import library_calls
from ampfix.analysis.values.consumers import creators
from ampfix.analysis.values.origins import constants, origin

NAMES = ("autocast", "GradScaler", "custom_fwd", "custom_bwd")
_APIS = tuple(
    f"torch.{device}.amp.{inner}{name}"
    for device in ("cuda", "cpu")
    for inner in ("", "autocast_mode.", "grad_scaler.")
    for name in NAMES
)
_VERSION_TEST = re.compile(
    r"(?i)hasattr|getattr|version|torch_?(v|ge|gt|lt|le|at_least|greater)?_?\d"
)
_SWITCH = re.compile(r"(?i)(^|_)(amp|enabled?|fp16|half|mixed|use)(_|$)")


@dataclass(frozen=True, slots=True)
class OldUse:
    node: ast.expr
    device: str
    name: str

    @property
    def call(self) -> ast.Call | None:
        return call_of(self.node)

    @property
    def is_decorator(self) -> bool:
        return self.node in getattr(parent(self.node), "decorator_list", ())

    @property
    def is_annotation(self) -> bool:
        return any(
            inner in (getattr(outer, "annotation", None), getattr(outer, "returns", None))
            for inner, outer in zip(
                (self.node, *ancestors(self.node)), ancestors(self.node), strict=False
            )
        )

    @property
    def is_class_test(self) -> bool:
        above = parent(self.node)
        given = passed_to(above if isinstance(above, ast.Tuple) else self.node)
        return bool(given and last_name(given[0].func) in ("isinstance", "issubclass"))


def root_of(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node


def imports_of(node: ast.expr) -> list[ast.AST]:
    root = root_of(node)
    return definitions(root) if isinstance(root, ast.Name) else []


def _is_fallback(node: ast.AST) -> bool:
    """Whether code runs only after a test of which torch is installed."""
    for above in (node, *ancestors(node)):
        if isinstance(above, ast.ExceptHandler):
            return True
        if isinstance(above, ast.Try) and any(
            re.search("Import|Attribute|ModuleNotFound", text(handler.type))
            for handler in above.handlers
            if handler.type
        ):
            return True
        tests = [above.test] if isinstance(above, ast.If | ast.IfExp) else []
        if isinstance(above, ast.stmt):
            block = block_of(above)
            earlier = (s for s in block[: block.index(above)] if isinstance(s, ast.If))
            tests += (s.test for s in earlier if isinstance(s.body[-1], ast.Return))
        if any(
            _VERSION_TEST.search(text(code)) for test in tests for code in (test, *creators(test))
        ):
            return True
    return False


def old_uses(module: Module) -> list[OldUse]:
    """The places that name the old API by way of an import, less fallbacks for older versions."""
    found = []
    for node, name in references.library_references(module, *_APIS):
        bindings = imports_of(node)
        if len(origin(node)) > 1 or not all(isinstance(b, ast.alias) for b in bindings):
            continue
        guarded = (statement_of(b) for b in bindings if getattr(b, "name", "") != "torch")
        if not any(map(_is_fallback, (node, *guarded))):
            found.append(OldUse(node, name.split(".")[1], name.rpartition(".")[2]))
    return sorted(found, key=lambda use: position(use.node))


def scaler_class_test(project: Project) -> ast.AST | None:
    """An `isinstance` that the new scaler would fail. Call it through `project.once`."""
    modules = project.modules(project.holding(["GradScaler"]))
    uses = (use for module in modules for use in old_uses(module))
    return next((u.node for u in uses if u.name == "GradScaler" and u.is_class_test), None)


def switches_as_scales(module: Module) -> list[ast.expr]:
    """The on/off values that are passed where a GradScaler takes its initial scale."""
    old = (name for name in _APIS if name.endswith("GradScaler"))
    found = library_calls(module, "torch.amp.GradScaler", "torch.GradScaler", *old)
    given = (argument(call, 0 if name in _APIS else 1) for call, name in found)
    return [node for node in given if node and _is_switch(node)]


def _is_switch(node: ast.expr) -> bool:
    known = [value for value in constants(node) if value is not ...]
    if known:
        return all(isinstance(value, bool) for value in known)
    name = last_name(node)
    is_named = bool(_SWITCH.search(name)) and "scale" not in name.lower()
    return is_named or isinstance(node, ast.Compare) or isinstance(getattr(node, "op", 0), ast.Not)
