"""The module paths that released plug-ins import, as aliases of the present ones."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGE = "ampfix.analysis."
_MODULES = {
    "calls": "values.calls",
    "dtypes": "tensors.dtypes",
    "flow": "values.flow",
    "keras.graph": "tensors.keras.graph",
    "keras.models": "frameworks.keras.models",
    "keras.precision": "frameworks.keras.precision",
    "memo": "queries",
    "module": "syntax.module",
    "nodes": "syntax.nodes",
    "origins": "values.origins",
    "ranks": "tensors.ranks",
    "torch.narrowing": "frameworks.torch.narrowing",
    "torch.roles": "frameworks.torch.roles",
    "torch.widths": "frameworks.torch.widths",
    "versions": "frameworks.versions",
}
_PACKAGES = ("keras", "torch")
_RENAMED = {"keras.models": {"standings": "model_uses"}}


class _Aliases(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        old = fullname.removeprefix(_PACKAGE)
        if old == fullname or old not in (*_MODULES, *_PACKAGES):
            return None
        return ModuleSpec(fullname, self, is_package=old in _PACKAGES)

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix(_PACKAGE)
        if old in _PACKAGES:
            return
        present = vars(importlib.import_module(_PACKAGE + _MODULES[old]))
        vars(module).update({name: present[name] for name in present if name[0] != "_"})
        vars(module).update({was: present[now] for was, now in _RENAMED.get(old, {}).items()})


def install() -> None:
    sys.meta_path.append(_Aliases())
