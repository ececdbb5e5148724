"""Putting a PyTorch training step under autocast, and scaling its loss."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, groupby

from ampfix.analysis.frameworks.torch.steps import Training, loss_of
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Def,
    block_of,
    contains,
    end_of,
    function_of,
    module_of,
    start_of,
    statement_of,
    text,
)
from ampfix.analysis.values.calls import receiver
from ampfix.codemods.enable_amp import obstacles, scaling
from ampfix.codemods.enable_amp.devices import Device, device_at
from ampfix.codemods.enable_amp.forwards import Block, Forward
from ampfix.edits.expressions import replace, splice, wrap
from ampfix.edits.spelling import fresh_name, quoted, spell
from ampfix.edits.statements import (
    enclose,
    indent_step,
    indentation,
    insert_after,
    insert_before,
)
from ampfix.errors import EditError
from ampfix.sources.source import Edit

_ANY_DEVICE = Device('"cuda" if {torch}.cuda.is_available() else "cpu"')
"""For a scaler that is made before the device is known. It follows its loss to any device."""


@dataclass(slots=True)
class Shared:
    """What the trainings of one file have been given so far."""

    names: set[tuple[ast.AST | None, str]] = field(default_factory=set)
    scalers: dict[object, tuple[str, list[Edit]]] = field(default_factory=dict)
    wrapped: list[ast.stmt] = field(default_factory=list)


class LoopEditor:
    """The edits for one training."""

    def __init__(self, training: Training, forward: Forward, dtype: str, shared: Shared) -> None:
        self.training, self.forward, self.dtype, self.shared = training, forward, dtype, shared
        self.module = module_of(training.backwards[0])
        self.stated = requirements(self.module.project, "torch", self.module.path)
        self.imports: list[Edit] = []

    def _is_older_than(self, *version: int) -> bool:
        return bool(self.stated) and all(r.is_older_than(version) for r in self.stated)

    def _torch(self, at: ast.stmt) -> str:
        spelling = spell(at, "torch")
        self.imports += spelling.edits
        return spelling.text

    def _device(self, device: Device, at: ast.stmt) -> str:
        form = re.sub(r'"(\w+)"', lambda word: quoted(at, word[1]), device.form)
        return form.format(text(device.subject) if device.subject else "", torch=self._torch(at))

    def _header(self, at: ast.stmt, code: list[ast.AST]) -> str:
        torch = self._torch(at)
        if self._is_older_than(1, 10):
            return f"with {torch}.cuda.amp.autocast():"
        if (device := device_at(self.training, self.forward, at)) is None:
            raise EditError("nothing shows which device it runs on")
        cache = ", cache_enabled=False" if obstacles.pauses_gradients(code) else ""
        given = f"{self._device(device, at)}, dtype={torch}.{self.dtype}{cache}"
        return f"with {torch}.autocast({given}):"

    def _scaler_name(self, holder: scaling.Holder) -> str:
        project = self.module.project
        function = function_of(holder.statement)
        numbered = (f"scaler_{number}" for number in count(2))
        options = (name for names in (("scaler", "grad_scaler"), numbered) for name in names)
        for name in options:
            users = project.mentioning(name)
            if holder.owner:
                used = [
                    module.path for module in project.modules(users) if name in module.attributes
                ]
            else:
                used = [path for path in users if path == self.module.path]
            if not used and (function, name) not in self.shared.names:
                self.shared.names.add((function, name))
                return f"{holder.owner}.{name}".lstrip(".")
        raise AssertionError

    def _make_scaler(self, holder: scaling.Holder, name: str) -> list[Edit]:
        at = holder.statement
        if any(requirement.allows_older_than((2, 3)) for requirement in self.stated):
            line = f"{name} = {self._torch(at)}.cuda.amp.GradScaler()"
        else:
            device = device_at(self.training, self.forward, at)
            if device is None or (holder.owner and not _is_set_in(device, at)):
                device = _ANY_DEVICE
            line = f"{name} = {self._torch(at)}.amp.GradScaler({self._device(device, at)})"
        if holder.owner:
            return insert_after(at, [line])
        return insert_before(at, [line, "", ""] if isinstance(at, Def | ast.ClassDef) else [line])

    def _scaler(self) -> tuple[str, list[Edit]]:
        """Trainings that step the same optimizers from the same place share a scaler."""
        holder = scaling.holder_of(self.training)
        key = holder, frozenset(map(text, self.training.steps))
        if key not in self.shared.scalers:
            name = self._scaler_name(holder)
            self.shared.scalers[key] = name, self._make_scaler(holder, name)
        self._torch(holder.statement)
        return self.shared.scalers[key]

    def _unwrapped(self) -> Iterator[Block]:
        """The regions, less the statements that another training's region holds already."""
        wrapped = self.shared.wrapped
        for region in self.forward.regions:
            if any(contains(s, w) and s is not w for s in region for w in wrapped):
                raise EditError("its forward pass surrounds that of another step; wrap it by hand")
            for is_held, run in groupby(region, lambda s: any(contains(w, s) for w in wrapped)):
                if not is_held:
                    yield tuple(run)

    def _split(self, backward: ast.Call, scaler: str, joined: bool) -> Iterator[Edit]:
        """`f(model(x)).backward()` becomes an assignment under autocast, then the backward pass."""
        statement, loss = statement_of(backward), receiver(backward)
        code = self.module.source.code
        lead = code[code.rfind(b"\n", 0, start_of(statement)) + 1 : start_of(statement)]
        if lead.strip() or getattr(statement, "value", None) is not backward or loss is None:
            raise EditError("the forward and the backward pass share a line; split it")
        if not isinstance(statement, ast.Expr) or loss is not loss_of(backward):
            raise EditError("the forward and the backward pass share a statement; split it")
        indent, step, name = (
            indentation(statement),
            indent_step(statement),
            fresh_name(loss, "loss"),
        )
        opening = step if joined else f"{self._header(statement, [loss])}\n{indent}{step}"
        dot = code.rindex(b".", end_of(loss), end_of(backward.func))
        value = code[start_of(statement) : dot].decode().rstrip().replace("\n", f"\n{step}")
        scaled = f"{scaler}.scale({name})" if scaler else name
        new = f"{opening}{name} = {value}\n{indent}{scaled}"
        yield splice(statement, start_of(statement), dot, new)

    def _scale(self, backward: ast.Call, scaler: str) -> list[Edit]:
        loss = receiver(backward)
        assert loss
        if start_of(loss) > start_of(backward):
            return wrap(backward, f"{scaler}.scale", "")  # The loss has parentheses of its own.
        return wrap(loss, f"{scaler}.scale(", ")")

    def _step(self, update: scaling.StepGroup, scaler: str) -> Iterator[Edit]:
        optimizers = [text(owner) for step in update.steps if (owner := receiver(step))]
        if update.unscale_before:
            lines = [f"{scaler}.unscale_({optimizer})" for optimizer in optimizers]
            yield from insert_before(update.unscale_before, lines)
        for step, optimizer in zip(update.steps, optimizers, strict=True):
            yield from replace(step, f"{scaler}.step({optimizer})")
        yield from insert_after(statement_of(update.steps[-1]), [f"{scaler}.update()"])

    def edits(self) -> list[Edit]:
        """Raises `EditError`, with the reason, if the training cannot be rewritten."""
        needed = (1, 10) if self.dtype == "bfloat16" else (1, 6)
        if self._is_older_than(*needed):
            raise EditError(
                f"{self.dtype} autocast needs torch {needed[0]}.{needed[1]}, and an older one is "
                "required. Upgrade, or override that with --target"
            )
        edits: list[Edit] = []
        scaler = ""
        if self.dtype == "float16":
            try:
                updates = scaling.updates_of(self.training)
            except EditError as error:
                raise EditError(f"{error}. bfloat16 needs no scaler") from None
            scaler, making = self._scaler()
            edits += making
            edits += (edit for update in updates for edit in self._step(update, scaler))
        regions = list(self._unwrapped())
        for region in regions:
            edits += enclose(region, self._header(region[0], list(region)))
        for backward in self.training.backwards:
            if backward in self.forward.inline:
                joined = any(_ends_at(r, statement_of(backward)) for r in regions)
                edits += self._split(backward, scaler, joined)
            elif scaler:
                edits += self._scale(backward, scaler)
        self.shared.wrapped += (statement for region in regions for statement in region)
        return [*self.imports, *edits]


def _ends_at(region: Block, statement: ast.stmt) -> bool:
    block = block_of(statement)
    return region[-1] in block and block.index(region[-1]) + 1 == block.index(statement)


def _is_set_in(device: Device, last: ast.stmt) -> bool:
    """Whether the device is sure to be known by the end of the constructor that ends in `last`."""
    subject = device.subject
    if subject is None:
        return True
    if "param" in device.form:
        return False  # The model may yet be moved.
    if isinstance(subject, ast.Name):
        return all(precedes(binding, last) for binding in definitions(subject))
    targets = (t for statement in block_of(last) for t in getattr(statement, "targets", ()))
    return any(text(target) == text(subject) for target in targets)
