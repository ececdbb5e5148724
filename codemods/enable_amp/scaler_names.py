"""Names each new GradScaler so that it shadows no other, and no variable of the program's."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count

from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import class_of, function_of, module_of
from ampfix.analysis.values import classes
from ampfix.codemods.enable_amp.scaler_sites import ScalerSite

_Namespace = tuple[str, ast.AST | None]


def _namespaces(site: ScalerSite) -> tuple[frozenset[_Namespace], frozenset[_Namespace]]:
    """The namespaces in which a scaler takes up its name, and those that must not have it yet."""
    function = function_of(site.statement)
    if site.on_self:
        cls = class_of(function)
        lineage = classes.lineage(cls) if cls else ()
        occupied = [("class", cls), *(("subclass of", base) for base in lineage)]
        conflicting = [("subclass of", cls), *(("class", base) for base in lineage)]
        return frozenset(occupied), frozenset(conflicting)
    own: set[_Namespace] = {("local", function) if function else ("global", None)}
    if site.consumer:
        own.add(("parameter", site.consumer))
    outer = ("global", None) if function else ("any", None)
    return frozenset({*own, ("any", None)}), frozenset({*own, outer})


class ScalerNames:
    """Gives each new scaler of a file the first free name: `scaler`, `grad_scaler`, `scaler_2`."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._taken: dict[str, set[_Namespace]] = defaultdict(set)
        self._untried: dict[object, Iterator[str]] = {}
        """A name that is not free never becomes free, so each search resumes the previous one."""

    def new(self, site: ScalerSite) -> str:
        occupied, conflicting = _namespaces(site)
        candidates = chain(("scaler", "grad_scaler"), (f"scaler_{number}" for number in count(2)))
        untried = self._untried.setdefault((module_of(site.statement), conflicting), candidates)
        name = next(
            name
            for name in untried
            if self._taken[name].isdisjoint(conflicting) and not self._is_in_source(name, site)
        )
        self._taken[name] |= occupied
        return f"self.{name}" if site.on_self else name

    def _is_in_source(self, name: str, site: ScalerSite) -> bool:
        project = self._module.project
        files = project.modules(project.mentioning(name))
        if site.on_self:
            return any(name in file.attributes for file in files)
        return any(file in (self._module, module_of(site.statement)) for file in files)
