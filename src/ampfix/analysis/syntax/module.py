"""One parsed file, indexed in a single walk: parents, scopes, bindings and nodes by kind."""

from __future__ import annotations

import ast
from collections import abc, defaultdict
from functools import wraps
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from ampfix.analysis.queries import input_bit
from ampfix.analysis.syntax.compact import CHILD_FIELDS, compacted
from ampfix.analysis.syntax.nodes import Callable, Comprehension, is_store
from ampfix.sources.source import Source

if TYPE_CHECKING:
    from ampfix.analysis.project import Project

N = TypeVar("N", bound=ast.AST)
T = TypeVar("T")
_MISSING = object()


def per_file(function: abc.Callable[[N], T]) -> abc.Callable[[N], T]:
    """Memoise a function of a node whose answer depends on the node's own file alone."""

    @wraps(function)
    def memoised(node: Any) -> T:
        answers = node.scope.module.answers[function]
        if (result := answers.get(node, _MISSING)) is _MISSING:
            result = answers[node] = function(node)
        return result  # type: ignore[no-any-return]

    return memoised


class Scope:
    __slots__ = (
        "bindings",
        "declared",
        "function",
        "module",
        "node",
        "parent",
        "returns",
        "yields",
    )

    def __init__(self, module: Module, node: ast.AST, parent: Scope | None) -> None:
        self.module = module
        self.node = node
        self.parent = parent
        self.function: Callable | None = (
            node if isinstance(node, Callable) else parent.function if parent else None
        )
        self.bindings: dict[str, list[ast.AST]] = {}
        self.declared: dict[str, ast.Global | ast.Nonlocal] = {}
        self.returns: list[ast.expr] = []
        self.yields: list[ast.Yield | ast.YieldFrom] = []

    def owner(self, name: str) -> Scope:
        """The scope whose variable `name` is when read here; the module's, if nothing binds it."""
        scope = self
        while scope.parent is not None:
            if name in scope.declared and isinstance(scope.declared[name], ast.Global):
                break
            visible = scope is self or not isinstance(scope.node, ast.ClassDef)
            if visible and name in scope.bindings:
                return scope
            scope = scope.parent
        return self.module.scope

    @property
    def running(self) -> Scope:
        """The scope whose statements run this one: a comprehension runs where it stands."""
        scope = self
        while isinstance(scope.node, Comprehension) and scope.parent:
            scope = scope.parent
        return scope


class Module:
    def __init__(self, project: Project, source: Source) -> None:
        self.project = project
        self.solver = project.solver
        self.source = source
        self.path = source.path
        self.input_bit = input_bit(source.path)
        self.tree = compacted(source.parse())
        self.scope = Scope(self, self.tree, None)
        self.names: dict[str, list[ast.Name]] = defaultdict(list)
        """Every read of a variable, the target of `+=` included."""
        self.attributes: dict[str, list[ast.Attribute]] = defaultdict(list)
        self.stars: list[ast.ImportFrom] = []
        self.cache: dict[object, Any] = {}
        """Results that depend on this file alone, and so outlive edits to others."""
        self.answers: dict[object, dict[ast.AST, Any]] = defaultdict(dict)
        """The same, of each `per_file` function."""
        self._nodes: dict[type, list[Any]] = defaultdict(list)
        _index(self)

    def all(self, kind: type[N]) -> list[N]:
        """The nodes of one kind, outer before inner. Names and attributes have their own index."""
        return self._nodes[kind]

    def release(self) -> None:
        """Let go of a tree that is out of date. It is full of cycles, and the collector is off."""
        for index in (self._nodes, self.names, self.attributes):
            nodes: Any = chain.from_iterable(index.values())
            for node in nodes:
                for name in node.__slots__:
                    setattr(node, name, None)
        vars(self).clear()


def _index(module: Module) -> None:
    # The hottest loop in the program: hence one closure, and `type(...) is` for `isinstance`.
    names, attributes, nodes = module.names, module.attributes, module._nodes
    name_type, constant_type, attribute_type, load = ast.Name, ast.Constant, ast.Attribute, ast.Load

    def bind(scope: Scope, name: str, node: ast.AST) -> None:
        if declared := scope.declared.get(name):
            outer = scope.parent if isinstance(declared, ast.Nonlocal) else None
            scope = outer.owner(name) if outer else module.scope
        scope.bindings.setdefault(name, []).append(node)

    def visit(node: Any, up: Any, scope: Scope) -> None:
        node.up = up
        node.scope = scope
        kind = node.__class__.__base__
        if kind is name_type:
            if type(node.ctx) is load:
                names[node.id].append(node)
            elif is_store(node) and not (isinstance(up, ast.AnnAssign) and not up.value):
                bind(scope.running if isinstance(up, ast.NamedExpr) else scope, node.id, node)
                if isinstance(up, ast.AugAssign):
                    names[node.id].append(node)
            return
        if kind is attribute_type:
            attributes[node.attr].append(node)
            visit(node.value, node, scope)
            return
        nodes[kind].append(node)
        if kind is constant_type or (kind in special and special[kind](node, scope)):
            return
        for field in CHILD_FIELDS[kind]:
            child = getattr(node, field)
            if type(child) is list:
                for item in child:
                    if item is not None:
                        visit(item, node, scope)
            elif child is not None:
                visit(child, node, scope)

    def each(children: Any, up: ast.AST, scope: Scope) -> None:
        for child in children:
            if child is not None:
                visit(child, up, scope)

    def function(node: Any, scope: Scope) -> bool:
        inner = node.inner = Scope(module, node, scope)
        args = node.args
        each([*args.defaults, *args.kw_defaults], node, scope)
        for arg in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg):
            if arg is not None:
                arg.up, arg.scope = node, inner
                bind(inner, arg.arg, arg)
                each([arg.annotation], arg, scope)
        if isinstance(node, ast.Lambda):
            inner.returns.append(node.body)
            visit(node.body, node, inner)
        else:
            bind(scope, node.name, node)
            each([*node.decorator_list, node.returns], node, scope)
            each(node.body, node, inner)
        return True

    def class_(node: Any, scope: Scope) -> bool:
        node.inner = Scope(module, node, scope)
        bind(scope, node.name, node)
        each([*node.decorator_list, *node.bases, *node.keywords], node, scope)
        each(node.body, node, node.inner)
        return True

    def comprehension(node: Any, scope: Scope) -> bool:
        inner = node.inner = Scope(module, node, scope)
        for number, generator in enumerate(node.generators):
            generator.up, generator.scope = node, inner
            visit(generator.iter, generator, inner if number else scope)
            each([generator.target, *generator.ifs], generator, inner)
        each([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt], node, inner)
        return True

    def alias(node: Any, scope: Scope) -> bool:
        if node.name == "*":
            module.stars.append(node.up)
        else:
            bind(scope, node.asname or node.name.partition(".")[0], node)
        return True

    def declaration(node: ast.Global | ast.Nonlocal, scope: Scope) -> bool:
        if scope.parent:
            scope.declared.update(dict.fromkeys(node.names, node))
        return True

    def capture(node: Any, scope: Scope) -> bool:
        if name := getattr(node, "name", None) or getattr(node, "rest", None):
            bind(scope, name, node)
        return False

    def return_(node: ast.Return, scope: Scope) -> bool:
        if node.value:
            scope.returns.append(node.value)
        return False

    def yield_(node: ast.Yield | ast.YieldFrom, scope: Scope) -> bool:
        scope.yields.append(node)
        return False

    special: dict[type, Any] = {
        **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), function),
        **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), comprehension),
        **dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping), capture),
        **dict.fromkeys((ast.Global, ast.Nonlocal), declaration),
        **dict.fromkeys((ast.Yield, ast.YieldFrom), yield_),
        ast.ClassDef: class_,
        ast.alias: alias,
        ast.Return: return_,
        ast.MatchSingleton: lambda _node, _scope: True,
    }
    visit(module.tree, None, module.scope)
