"""The code under repair: numbers its operations, and maps a run's sites back to syntax nodes."""

import ast
from collections.abc import Iterable, Iterator, Mapping

from ampfix.analysis.project import Repository
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Def,
    ancestors,
    arguments,
    end_of,
    is_simple,
    last_name,
    module_of,
    text,
)
from ampfix.analysis.values.calls import receiver
from ampfix.edits.expressions import outer_span, splice
from ampfix.errors import EditError
from ampfix.overlay import Overlay, by_file
from ampfix.repair.run_fixes import Change, Wrap, edited, wrapped
from ampfix.settings import Settings
from ampfix.sources.workspace import Workspace
from ampfix.verify.operations import Operand, OpTrace
from ampfix.verify.positions import ExecutedFile, Site
from ampfix.verify.probe.loops import is_compiled
from ampfix.verify.probe.retrying import DEEPER, NAME
from ampfix.verify.probe.variants import RECEIVER
from ampfix.verify.verifier import Sources

_ARITHMETIC: dict[type, tuple[str, str]] = {
    ast.Add: ("+", "iadd"),
    ast.Sub: ("-", "isub"),
    ast.Mult: ("*", "imul"),
    ast.Div: ("/", "itruediv"),
    ast.FloorDiv: ("//", "ifloordiv"),
    ast.Mod: ("%", "imod"),
    ast.Pow: ("**", "ipow"),
    ast.MatMult: ("@", "imatmul"),
}
_COMPARISONS = ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Eq | ast.NotEq
_NO_ARRAY = ast.Constant | ast.JoinedStr | ast.Lambda
_NOT_AN_ARGUMENT = ast.Yield | ast.YieldFrom


def _slots(node: ast.AST) -> dict[int | str, ast.expr]:
    """An operation's operands, as the probe names them."""
    match node:
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            return {RECEIVER: left, 0: right}
        case ast.Compare(left=left, comparators=[right]):
            return {RECEIVER: left, 0: right}
        case ast.Assign(targets=[ast.Subscript() as target]):
            return {RECEIVER: target.value, 0: target.slice, 1: node.value}
        case ast.Call():
            slots: dict[int | str, ast.expr] = {k.arg: k.value for k in node.keywords if k.arg}
            for position, given in enumerate(node.args):
                if isinstance(given, ast.Starred):
                    break
                slots[position] = given
            if owner := receiver(node):
                slots[RECEIVER] = owner
            return slots
    return {}


def operand_node(operation: ast.AST, operand: Operand) -> ast.expr | None:
    """The expression of the operand itself. None if only the list that holds it is written."""
    node = _slots(operation).get(operand.slot)
    if operand.index is None:
        return node
    if isinstance(node, ast.List | ast.Tuple) and operand.index != DEEPER:
        before = node.elts[: operand.index + 1]
        if len(before) > operand.index and not any(isinstance(n, ast.Starred) for n in before):
            return before[-1]
    return None


def list_node(operation: ast.AST, operand: Operand) -> ast.expr | None:
    """The expression for the list of which the operand is an item."""
    return None if operand.index in (None, DEEPER) else _slots(operation).get(operand.slot)


def _has_true_position(node: ast.expr) -> bool:
    """False if `ast` has misplaced a node in an f-string, as it may before Python 3.12."""
    if not any(isinstance(above, ast.JoinedStr) for above in ancestors(node)):
        return True
    try:
        return ast.unparse(ast.parse(text(node))) == ast.unparse(node)
    except (SyntaxError, ValueError, IndexError):
        return False


def _can_instrument(node: ast.AST) -> bool:
    """False in a pattern, a decorator, or a function for any compiler but AutoGraph."""
    below = node
    for above in ancestors(node):
        if isinstance(above, ast.pattern) or below in getattr(above, "decorator_list", ()):
            return False
        if isinstance(above, Def) and is_compiled(above, but="function"):
            return False
        below = above
    return True


def _numbered(node: ast.AST, number: int) -> Change:
    """The change that sends an operation through the probe. Empty for other nodes."""
    probe = f"{NAME}({number})"

    def through(part: ast.expr, method: str) -> Change:
        if isinstance(part, _NOT_AN_ARGUMENT) or not _has_true_position(part):
            return Change()
        start, end = outer_span(part)
        opener = splice(part, start, start, f"{probe}.{method}(")
        return wrapped(part, [opener, splice(part, end, end, ")")])

    match node:
        case ast.Call(func=function) if last_name(function) != "super":
            has_data = any(not isinstance(given, _NO_ARRAY) for given in arguments(node))
            return through(function, "call" if has_data else "method")
        case ast.BinOp(op=op, left=left) if type(op) in _ARITHMETIC:
            return through(left, "left")
        case ast.Compare(ops=[op], left=left) if isinstance(op, _COMPARISONS):
            return through(left, "left")
        case ast.Assign(targets=[ast.Subscript(value=whole)]):
            return through(whole, "left")
        case ast.Subscript(value=whole, slice=index, ctx=ast.Load()):
            if any(isinstance(part, ast.Slice) for part in getattr(index, "elts", [index])):
                return through(whole, "whole")
        case ast.AugAssign(target=ast.Name() | ast.Attribute() as target, op=op, value=value):
            if type(op) in _ARITHMETIC and is_simple(target) and "\n" not in text(target):
                symbol, name = _ARITHMETIC[type(op)]
                at = module_of(node).source.code.index(f"{symbol}=".encode(), end_of(target))
                call = f"= {probe}.update({name!r}, {text(target)})(("
                closer = Wrap(node, (splice(node, end_of(node), end_of(node), "))"),))
                opener = edited([splice(node, at, at + len(symbol) + 1, call)])
                return Change() if isinstance(value, ast.Starred) else opener + Change((closer,))
    return Change()


class Code:
    """The sources after the rules' fixes. Every fix of the search is an edit of these."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.workspace = workspace
        self.settings = settings
        self.project = Repository(Overlay(workspace), settings)
        self.nodes: list[ast.AST] = []
        """The operations, by their numbers."""
        self.numbers: dict[ast.AST, int] = {}
        self._numbering: dict[str, Change] = {}

    def _number(self, module: Module) -> Change:
        kinds = ast.Call, ast.BinOp, ast.Compare, ast.Assign, ast.AugAssign, ast.Subscript
        changes = []
        for node in (node for kind in kinds for node in module.all(kind)):
            if _can_instrument(node) and (change := _numbered(node, len(self.nodes))):
                self.numbers[node] = len(self.nodes)
                self.nodes.append(node)
                changes.append(change)
        wraps = tuple(wrap for change in changes for wrap in change.wraps)
        return Change(wraps, tuple(edit for change in changes for edit in change.edits))

    def numbered(self, change: Change, paths: Iterable[str]) -> dict[str, bytes]:
        """The text of `paths` with `change` applied, and each operation sent through the probe."""
        texts = {}
        for module in self.project.modules(paths):
            if module.path not in self._numbering:
                self._numbering[module.path] = self._number(module)
            edits = by_file((change + self._numbering[module.path]).spliced())[module.path]
            try:
                texts[module.path] = self.project.overlay.edited(module.path, edits).data
            except EditError:
                continue
        return texts

    def line_at(self, site: Site, executed: Sources) -> int:
        file = ExecutedFile(self.workspace.sources[site.path], executed.get(site.path))
        return file.line_on_disk(site.span[0])

    def statement_at(self, site: Site | None, executed: Sources) -> ast.stmt | None:
        """The innermost statement at a site of a run. A function begins at its first decorator."""
        module = self.project.module(site.path) if site else None
        if not (site and module):
            return None
        line, found = self.line_at(site, executed), None
        for node in ast.walk(module.tree):
            if isinstance(node, ast.stmt):
                first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                found = node if first <= line <= (node.end_lineno or 0) else found
        return found

    def operations_in(self, statements: Iterable[ast.AST]) -> Iterator[tuple[int, ast.AST]]:
        nodes = (node for statement in statements for node in ast.walk(statement))
        return ((self.numbers[node], node) for node in nodes if node in self.numbers)


class Traces(dict[int, OpTrace]):
    """The traces by operation number. An operation that no run reached has an empty one."""

    def __init__(self, code: Code, traces: Mapping[int, OpTrace]) -> None:
        super().__init__(traces)
        self._code = code

    def __missing__(self, _number: int) -> OpTrace:
        return OpTrace()

    def of(self, node: ast.AST) -> OpTrace:
        return self[self._code.numbers.get(node, -1)]

    def within(self, statement: ast.stmt) -> list[OpTrace]:
        return [self[number] for number, _ in self._code.operations_in([statement])]

    def layers_called_in(self, statement: ast.stmt) -> list[str]:
        return [name for trace in self.within(statement) for name in trace.layers]
