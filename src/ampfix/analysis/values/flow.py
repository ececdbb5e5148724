"""`uses`: follow a value forward, through variables, containers, attributes, calls and returns."""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Iterable, Iterator

from ampfix.analysis.cut_offs import Limits
from ampfix.analysis.queries import cut_off, limits, query, until_cut_off
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import definitions, final_definitions
from ampfix.analysis.syntax.nodes import (
    Callable,
    Def,
    call_of,
    class_of,
    function_of,
    parent,
    passed_to,
    scope_of,
)
from ampfix.analysis.values import (
    calls,
    classes,
    containers,
    library_flow,
    members,
    names,
    origins,
    references,
)
from ampfix.analysis.values.abstract import (
    AllocationSite,
    Class,
    Field,
    Frame,
    Instance,
    Key,
    Package,
    Path,
    Wildcard,
)
from ampfix.analysis.values.abstract import Use as Use
from ampfix.analysis.values.flags import is_switched_off
from ampfix.analysis.values.frames import frame_of, with_recursion
from ampfix.analysis.values.loop_keys import LoopKeys
from ampfix.analysis.values.signatures import defaulting_to, explicit_parameters, parameter_for

_BINDINGS = Def | ast.ClassDef | ast.arg


@query()
def uses(start: ast.AST) -> tuple[Use, ...]:
    """Where the value of an expression or a definition ends up."""
    return tuple(until_cut_off(start, Flow([start])))


def follow(starts: Iterable[Use]) -> Iterator[Use]:
    """Where the values at several places end up."""
    walk = Flow()
    for start in starts:
        walk.push(start)
    return iter(walk)


class Flow:
    """Iterating yields each place where something other than passing on is done with the value.

    The caller may `push` further starts meanwhile, such as the result of an operation. With
    `tensor`, the value is also followed through indexing, iteration and unpacking of itself. With
    `within`, it is not followed out of that frame's function.
    """

    def __init__(
        self, starts: Iterable[ast.AST] = (), *, tensor: bool = False, within: Frame | None = None
    ) -> None:
        self.tensor = tensor
        self.within = within
        self.escapes: list[ast.AST] = []
        """Where the value goes out of sight."""
        self.custom_collates: list[ast.Call] = []
        """The DataLoaders on its way that have a `collate_fn`."""
        self.keys = LoopKeys()
        self._pending: deque[Use] = deque()
        self._seen: set[Use] = set()
        self._is_cut_off = False
        self._limits: Limits | None = None
        for start in starts:
            self.push(Use(start))

    def push(self, use: Use) -> None:
        if use in self._seen or (len(use.path) > 2 and self._is_nested_repeatedly(use)):
            return
        most = self._limits = self._limits or limits(use.node)
        if len(self._seen) >= most.uses:
            if not self._is_cut_off:
                cut_off(
                    use.node, f"a value that passes here goes to more than {most.uses:,} places"
                )
            self._is_cut_off = True
        elif len(use.path) > most.nesting:
            cut_off(use.node, f"this holds a value more than {most.nesting} containers deep")
        else:
            self._seen.add(use)
            self._pending.append(use)
            return
        self.escapes.append(use.node)

    def passes(self, node: ast.AST, frame: Frame | None) -> bool:
        """Whether the value itself has been followed through `node`, in `frame` or in any."""
        return any(
            use.node is node and not use.path and use.frame in (frame, None) for use in self._seen
        )

    def _is_nested_repeatedly(self, use: Use) -> bool:
        """Whether a loop or a recursion has nested the value in containers for a third time. It
        goes where it went at the lesser depths."""
        shallower = (use._replace(path=use.path[n:]) for n in range(1, len(use.path) + 1))
        return sum(other in self._seen for other in shallower) > 1

    def __iter__(self) -> Iterator[Use]:
        while self._pending and not self._is_cut_off:
            use = self._pending.popleft()
            if is_switched_off(use.node, use.frame):
                continue
            if isinstance(use.node, _BINDINGS):
                self.bind(use)
            elif isinstance(use.node, ast.AugAssign):
                self.bind(use.at(use.node.target))
            elif not self._step(use):
                yield use

    def _step(self, use: Use) -> bool:
        """Pass the value on, if that is all that happens to it here."""
        node, path = use.node, use.path
        match above := parent(node):
            case ast.Attribute():
                return library_flow.through_attribute(self, use, above)
            case ast.Call() | ast.keyword():
                passed = passed_to(node)
                return passed is not None and self._pass(use, *passed)
            case ast.Assign(targets=targets) if node is above.value:
                followed = [self.bind(use.at(target)) for target in targets]
                return all(followed)
            case ast.AnnAssign() | ast.NamedExpr() if node is above.value:
                if isinstance(above, ast.NamedExpr):
                    self.push(use.at(above))
                return self.bind(use.at(above.target))
            case ast.For() | ast.AsyncFor() | ast.comprehension() if node is above.iter:
                self.keys.iterated(node, path)
                inner = self.inside(path, Wildcard.EACH)
                if inner is not None:
                    self.bind(use.at(above.target, inner))
                return bool(path) or self.tensor
            case ast.withitem(optional_vars=ast.AST() as target):
                self.bind(use.at(target))
                return False
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() if (
                parameter := defaulting_to(above, node)
            ):
                self.bind(Use(parameter, path, None, use.mark))
            case ast.Return():
                self.follow_return(use)
            case ast.Lambda() if node is above.body:
                self.follow_return(use)
            case ast.Yield():
                self.follow_return(use.at(node, (Wildcard.ANY, *path)))
            case ast.YieldFrom():
                self.follow_return(use)
            case ast.Tuple() | ast.List() | ast.Set() if not _is_index(above):
                self.push(use.at(above, (containers.position_in(above, node), *path)))
            case ast.Dict() if node in above.values:
                name = above.keys[above.values.index(node)]
                key = (containers.key_of(name, use.frame),) if name else ()
                self.push(use.at(above, (*key, *path)))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                self._push_under(use.at(above), self.keys.within(above))
            case ast.DictComp() if node is above.value:
                self._push_under(use.at(above), self.keys.under(above.key))
            case ast.IfExp() if node is not above.test:
                self.push(use.at(above))
            case ast.BoolOp() | ast.Await():
                self.push(use.at(above))
            case ast.Subscript(ctx=ast.Load()) if node is above.value:
                self.keys.looked_up(above.slice, path)
                inner = self.inside(path, containers.key_of(above.slice, use.frame))
                if inner is not None:
                    self.push(use.at(above, inner))
                return bool(path) or self.tensor
            case ast.Subscript() if path and node is above.value:
                pass
            case ast.Starred():
                return self._spread(use, above)
            case ast.BinOp(op=ast.Add() | ast.Mult()) if path:
                self.push(use.at(above, (Wildcard.ANY, *path[1:])))
            case ast.AugAssign(op=ast.Add()) if path:
                self.store(use.at(above.target, (Wildcard.ANY, *path[1:])))
                self.bind(use.at(above.target, (Wildcard.ANY, *path[1:])))
            case _:
                return isinstance(above, ast.Expr)
        return True

    def _push_under(self, use: Use, keys: Iterable[Key]) -> None:
        for key in keys:
            self.push(use.at(use.node, (key, *use.path)))

    def inside(self, path: Path, key: Key) -> Path | None:
        """The path that is left after taking `key` out of the holder; None if it is elsewhere."""
        if not path:
            return () if self.tensor else None
        if key is Wildcard.SLICE:
            return (Wildcard.ANY, *path[1:])
        return path[1:] if containers.may_match(path[0], key) else None

    def _spread(self, use: Use, starred: ast.Starred) -> bool:
        inner = self.inside(use.path, Wildcard.EACH)
        if inner is None:
            return bool(use.path)
        if (passed := passed_to(starred)) is None:
            display = parent(starred)
            assert display
            self.push(use.at(display, (Wildcard.ANY, *inner)))
            return True
        call, slot = passed
        if origins.api(call, use.frame) == "builtins.zip" and (inner or self.tensor):
            inner = inner or (Wildcard.ANY,)
            column = inner[0].position if isinstance(inner[0], Field) else inner[0]
            self.push(
                use.at(call, (Wildcard.ANY if column is None else column, Wildcard.ANY, *inner[1:]))
            )
            return True
        offset = use.path[0] if use.path else None
        offset = offset.position if isinstance(offset, Field) else offset
        if isinstance(offset, int) and offset >= 0 and isinstance(slot, int):
            return self._pass(use.at(starred, inner), call, slot + offset)
        return False

    def _pass(self, use: Use, call: ast.Call, slot: int | str) -> bool:
        if slot == "**":
            name = use.path[0] if use.path else None
            if not isinstance(name, str):
                return False
            use, slot = use.at(use.node, use.path[1:]), name
        callees = [v for v in origins.merged_origin(call.func, use.frame) if not origins.is_none(v)]
        followed = []
        for callee in callees:
            if isinstance(callee, Instance) and classes.is_keras(callee.cls):
                followed.append(False)
            elif frames := calls.frames_into(callee, call, use.frame):
                followed.append(self.enter_all(use, frames, slot))
            else:
                followed.append(library_flow.through_call(self, use, call, slot, callee))
        return bool(followed) and all(followed)

    def enter(self, use: Use, frame: Frame, slot: int | str) -> bool:
        """Follow the value into a function, as the argument at a position or keyword."""
        path, args = use.path, frame.function.args
        parameter = parameter_for(frame, slot)
        if parameter is None and isinstance(slot, int):
            parameter, path = args.vararg, (slot - len(explicit_parameters(frame)), *path)
        elif parameter is None:
            parameter, path = args.kwarg, (slot, *path)
        if parameter:
            self.bind(Use(parameter, path, frame, use.mark))
        return parameter is not None

    def enter_all(self, use: Use, frames: Iterable[Frame], slot: int | str) -> bool:
        entered = [self.enter(use, frame, slot) for frame in frames]
        return bool(entered) and all(entered)

    def bind(self, use: Use) -> bool:
        """Follow the value from the target that it is assigned to."""
        match target := use.node:
            case ast.Tuple() | ast.List():
                for element in target.elts:
                    starred = isinstance(element, ast.Starred)
                    key = Wildcard.SLICE if starred else containers.position_in(target, element)
                    if (inner := self.inside(use.path, key)) is not None:
                        self.bind(
                            use.at(
                                element.value if isinstance(element, ast.Starred) else element,
                                inner,
                            )
                        )
                return bool(use.path) or self.tensor
            case ast.Attribute():
                self._bind_attribute(use, target)
            case ast.Subscript():
                wholes = origins.merged_origin(target.value, use.frame)
                key = containers.key_of(target.slice, use.frame)
                keys = self.keys.under(target.slice) if key is Wildcard.ANY else [key]
                is_container = isinstance(keys[0], str) or any(map(containers.is_container, wholes))
                for stored_key in keys if is_container or not self.tensor else ():
                    self.store(use.at(target.value, (stored_key, *use.path)))
                return is_container
            case _:
                if isinstance(target, ast.Name) and target.id in scope_of(target).declared:
                    # A global or nonlocal outlives this call.
                    function = scope_of(target).owner(target.id).function
                    use = use._replace(frame=frame_of(function, use.frame))
                for read in references.readers(target):
                    if not isinstance(read, ast.Attribute) or _is_read(read):
                        self.push(use.at(read))
                owner = class_of(target) if isinstance(target, ast.Name) else None
                if owner and isinstance(target, ast.Name):
                    self.bind_member(use, owner, target.id)
        return True

    def _bind_attribute(self, use: Use, target: ast.Attribute) -> None:
        for read in (*members.same_place(target, ast.Load), *members.same_place(target, ast.Store)):
            if (
                _is_read(read)
                and members.last_store(read) in (None, target)
                and precedes(target, read)
            ):
                self.push(use.at(read))
        if members.is_replaced(target):
            return
        owners = [
            v
            for v in origins.merged_origin(target.value, use.frame)
            if isinstance(v, Instance | Class)
        ]
        for owner in owners:
            self.bind_member(
                use, owner.cls if isinstance(owner, Instance) else owner.node, target.attr
            )
        packages = (
            v for v in origins.merged_origin(target.value, use.frame) if isinstance(v, Package)
        )
        for module in filter(None, map(names.module_behind, packages)):
            for binding in final_definitions(module.scope, target.attr):
                self.bind(Use(binding, use.path, None, use.mark))
        if not owners:
            self.escapes.append(target)

    def bind_member(self, use: Use, cls: ast.ClassDef, name: str) -> None:
        """Follow the value from an attribute of the objects of a class."""
        self.read_from(use, members.reads_on(cls, name))

    def read_from(self, use: Use, accesses: Iterable[Use]) -> None:
        for read, _, frame, _ in accesses:
            if not isinstance(read, ast.Attribute) or not _is_read(read):
                continue
            if use.path or members.last_store(read) in (None, use.node):
                self.push(Use(read, use.path, frame, use.mark))

    def store(self, use: Use) -> None:
        """The value has been put, at `use.path`, into the container that `use.node` names."""
        match holder := use.node:
            case ast.Subscript():
                key = containers.key_of(holder.slice, use.frame)
                self.store(use.at(holder.value, (key, *use.path)))
                return
            case ast.Attribute():
                self._bind_attribute(use, holder)
            case ast.Name():
                for binding in definitions(holder):
                    self.bind(use.at(binding))
        for value in origins.origin(holder, use.frame):
            if isinstance(value, AllocationSite) and containers.is_container(value):
                self.push(Use(value.node, use.path, value.frame, use.mark))

    def follow_return(self, use: Use) -> None:
        """Follow the value out of the function that returns it."""
        function = function_of(use.node)
        if function is None or (self.within and function is self.within.function):
            return
        frame = frame_of(function, use.frame)
        if frame and frame.is_recursive:
            for caller in (frame, with_recursion(frame, is_recursive=False)):
                for call, _ in calls.self_calls(frame):
                    self.push(Use(call, use.path, caller, use.mark))
        elif frame and frame.call:
            self.push(Use(frame.call, use.path, frame.caller, use.mark))
        elif not library_flow.through_protocol(self, use, function):
            self._return_to_all(use, function, frame)

    def _return_to_all(self, use: Use, function: Callable, frame: Frame | None) -> None:
        cls = class_of(function)
        if cls and frame and isinstance(frame.receiver, Instance):
            cls = frame.receiver.cls
        usages = calls.uses_on(function, cls) if cls else calls.function_uses(function)
        for usage in usages:
            if call := call_of(usage.node):
                self.push(Use(call, use.path, usage.frame, use.mark))
            elif not library_flow.through_callback(
                self, use._replace(frame=usage.frame), usage.node
            ):
                self.escapes.append(usage.node)
        if not usages:
            self.escapes.append(use.node)


def _is_index(node: ast.AST) -> bool:
    above = parent(node)
    return isinstance(node, ast.Tuple) and isinstance(above, ast.Subscript) and above.slice is node


def _is_read(node: ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Load) or isinstance(parent(node), ast.AugAssign)
