"""Putting PyTorch code under autocast, and giving a training its GradScaler."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, groupby

from ampfix.analysis.frameworks.gpu_choice import hides_gpus_after
from ampfix.analysis.frameworks.torch.steps import Training, loss_of, trainings
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import always_precedes, branches_to
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Def,
    block_of,
    contains,
    end_of,
    function_of,
    is_main_guard,
    last_name,
    module_of,
    parent,
    start_of,
    statement_of,
    text,
)
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.calls import receiver
from ampfix.codemods.enable_amp import checkpoints, obstacles, scaling, switches, torch_models
from ampfix.codemods.enable_amp.compared_passes import inner_results, other_passes
from ampfix.codemods.enable_amp.devices import Device, devices_at, stays_put
from ampfix.codemods.enable_amp.forwards import Block, Forward, forward_of
from ampfix.codemods.enable_amp.holders import Holder, holder_of
from ampfix.codemods.enable_amp.switches import HAS_GPU
from ampfix.codemods.enable_amp.versions import is_older_than, may_be_older_than, require_version
from ampfix.codemods.enable_amp.widening import Boundary, in_place, inner_distributions
from ampfix.edits import scalers
from ampfix.edits.expressions import splice
from ampfix.edits.half_values import replicas_in_bfloat16
from ampfix.edits.helpers import first_code, is_optional
from ampfix.edits.new_imports import add_import
from ampfix.edits.parameters import hand_over
from ampfix.edits.spelling import fresh_name, quoted, spell
from ampfix.edits.statements import enclose, indent_step, indentation, insert_after, insert_before
from ampfix.errors import EditError
from ampfix.sources.source import Edit

_FSDP = (
    "torch.distributed.fsdp.FullyShardedDataParallel",
    "torch.distributed.fsdp.fully_sharded_data_parallel.FullyShardedDataParallel",
)


class LoopEditor:
    """Makes the edits for the trainings of one file, which may share scalers and regions."""

    def __init__(self, module: Module, dtype: str) -> None:
        self.module, self.dtype = module, dtype
        self.scalers: dict[tuple[Holder, frozenset[str]], str] = {}
        self.wrapped: list[ast.stmt] = []
        self.needs: list[Edit] = []
        """The imports and definitions that the latest edits rest on."""
        self.switch = switches.Switch(switches.NAME)
        self.unsaved: ast.Call | None = None
        """Where the latest optimizer is saved, and its scaler cannot be."""

    def _is_older_than(self, *version: int) -> bool:
        return is_older_than(self.module, "torch", version)

    def _may_be_older_than(self, *version: int) -> bool:
        return may_be_older_than(self.module, "torch", version)

    def _may_meet_mps(self) -> bool:
        """Autocast raises for Apple's GPUs before torch 2.5, even when it is switched off, and
        their scaler raises before 2.8."""
        first = (2, 8) if self.dtype == "float16" else (2, 5)
        return self._may_be_older_than(*first) and bool(self.module.project.mentioning("mps"))

    def _torch(self, at: ast.AST) -> str:
        spelling = spell(at if is_optional(at, "torch") else first_code(at), "torch")
        self.needs += spelling.edits
        return spelling.text

    def _builtin(self, at: ast.AST, name: str) -> str:
        spelling = spell(at, f"builtins.{name}")
        self.needs += spelling.edits
        return spelling.text

    def _condition(self, at: ast.stmt) -> str:
        """Where the precision can run."""
        if self.dtype == "bfloat16":
            condition = switches.has_bfloat16(self.module)
            if version := torch_models.bfloat16_version(self.module):
                condition = f"({condition} and {{torch}}.__version__ >= {quoted(at, version)})"
            return f"not {HAS_GPU} or {condition}"
        if self._is_older_than(2, 3) or self._may_meet_mps():
            return HAS_GPU
        if self._may_be_older_than(2, 3):
            has = self._builtin(first_code(at), "hasattr")
            return f"{HAS_GPU} or {has}({{torch}}, {quoted(at, 'GradScaler')})"
        return "True"

    def _enabled(self, at: ast.stmt) -> str:
        self.switch = switches.switch_at(at, self._condition(at))
        self.needs += self.switch.edits
        return f"enabled={self.switch.text}"

    def _device(self, device: Device, at: ast.stmt) -> str:
        form = re.sub(r"^next\b", lambda _: self._builtin(at, "next"), device.form)
        if device.subject and self._may_meet_mps():
            form = f'"cuda" if {form} == "cuda" else "cpu"'
        form = re.sub(r'"(\w+)"', lambda word: quoted(at, word[1]), form)
        return form.format(text(device.subject) if device.subject else "", torch=self._torch(at))

    def header(self, code: Sequence[ast.AST], feeding: Sequence[ast.AST], enabled: str = "") -> str:
        needed = (1, 10) if self.dtype == "bfloat16" else (1, 6)
        require_version(self.module, "torch", needed, f"{self.dtype} autocast")
        at = statement_of(code[0])
        torch, enabled = self._torch(at), enabled or self._enabled(at)
        if self._is_older_than(1, 10):
            return f"with {torch}.cuda.amp.autocast({enabled}):"
        device = self._device(next(devices_at([*feeding, *code], at)), at)
        cache = ", cache_enabled=False" if obstacles.pauses_gradients(code) else ""
        managers = f"{torch}.autocast({device}, dtype={torch}.{self.dtype}, {enabled}{cache})"
        if self.dtype == "bfloat16" and torch_models.has_replicas(self.module):
            replicas = replicas_in_bfloat16(at, not self._may_be_older_than(2, 4))
            self.needs += replicas.edits
            managers += f", {replicas.text}({device})"
        return f"with {managers}:"

    def _scaler_name(self, holder: Holder) -> str:
        project, homes = self.module.project, (self.module, module_of(holder.statement))
        numbered = (f"scaler_{number}" for number in count(2))
        for name in (name for names in (("scaler", "grad_scaler"), numbered) for name in names):
            users = project.modules(project.mentioning(name))
            used = any(name in m.attributes if holder.on_self else m in homes for m in users)
            name = f"self.{name}" if holder.on_self else name
            rivals = (other for (other, _), taken in self.scalers.items() if taken == name)
            if not used and not any(holder.shares_names_with(other) for other in rivals):
                return name
        raise AssertionError

    def _make_scaler(self, holder: Holder, name: str, forward: Forward) -> list[Edit]:
        at = holder.statement
        torch, enabled = self._torch(at), self._enabled(at)
        found = devices_at([*forward.feeding, *forward.code], at)
        device = self._device(next(d for d in found if _is_settled(d, holder)), at)
        if parent(at) is module_of(at).tree and not holder.after:
            if is_optional(at, "torch"):
                raise EditError("its scaler would have to be made where torch may be missing")
            if hides_gpus_after(at):  # A scaler for CUDA would start it; any serves every device.
                if self._may_be_older_than(2, 3):
                    raise EditError("its scaler would start CUDA before the GPU is chosen")
                device = quoted(at, "cpu")
        old = f"{name} = {torch}.cuda.amp.GradScaler({enabled})"
        lines = [f"{name} = {torch}.amp.GradScaler({device}, {enabled})"]
        if sharded := torch_models.program_calls(self.module, *_FSDP):
            lines = self._sharded_scaler(holder, sharded[0], name, lines[0], device, enabled)
        elif self._is_older_than(2, 3):
            lines = [old]
        elif self._may_be_older_than(2, 3):
            test = f"if {self._builtin(at, 'hasattr')}({torch}, {quoted(at, 'GradScaler')}):"
            step = indent_step(at)
            lines = [test, step + lines[0], "else:", step + old]
        if holder.after:
            return insert_after(at, lines)
        return insert_before(at, [*lines, "", ""] if isinstance(at, Def | ast.ClassDef) else lines)

    def _sharded_scaler(
        self, holder: Holder, fsdp: ast.Call, name: str, plain: str, device: str, enabled: str
    ) -> list[str]:
        """Only FSDP's own scaler tells the other ranks of an overflow. It needs their group."""
        at, is_old = holder.statement, self._may_be_older_than(2, 3)
        lines = [
            "from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler",
            f"{name} = ShardedGradScaler({f'{device}, ' * (not is_old)}{enabled})",
        ]
        if all(is_main_guard(branch) for branch, _ in branches_to(fsdp)):
            self.needs += add_import(at, lines[0], "torch")
            return lines[1:]
        if is_old or not (holder.after or function_of(at)):
            raise EditError(f"only some runs use FSDP ({cite(fsdp)}), which needs its own scaler")
        self.needs += add_import(at, lines[0], "torch")
        test, step = f"if {self._torch(at)}.distributed.is_initialized():", indent_step(at)
        return [test, step + lines[1], "else:", step + plain]

    def _scaler(self, training: Training, forward: Forward) -> tuple[Holder, str, list[Edit]]:
        """Trainings that step the same optimizers from the same place share a scaler."""
        optimizers = scaling.optimizers(training)
        saved = []
        for call in checkpoints.sites(receiver(training.steps[-1]) or optimizers[-1]):
            if module_of(call).path in self.module.project.workspace.editable:
                saved.append(call)
            else:
                self.unsaved = call
        if not checkpoints.takes_new_entry(saved):
            saved, self.unsaved = [], saved[0]
        holder = holder_of(
            training, optimizers, [c for c in saved if checkpoints.keep(c, "scaler")]
        )
        key = holder, frozenset(map(text, optimizers))
        name = self.scalers[key] = self.scalers.get(key) or self._scaler_name(holder)
        edits = self._make_scaler(holder, name, forward)
        edits += hand_over(holder.consumer, name, name) if holder.consumer else ()
        home, is_global = module_of(holder.statement), not function_of(holder.statement)
        for call in saved:
            if (kept := checkpoints.keep(call, name)) and holder.is_seen_from(call):
                edits += kept
            elif (
                kept
                and is_global
                and not holder.after
                and (new := switches.import_of(name, home, call))
            ):
                edits += (*new, *kept)
            else:
                self.unsaved = call
        return holder, name, edits

    def _unwrapped(self, forward: Forward) -> Iterator[Block]:
        """The regions, less the statements that another training's region holds already."""
        for region in forward.regions:
            wrapped, home = self.wrapped, module_of(region[0])
            if home is not self.module:
                wrapped = [
                    *wrapped,
                    *(s for t in trainings(home) for r in forward_of(t).regions for s in r),
                ]
            if any(contains(s, w) and s is not w for s in region for w in wrapped):
                raise EditError("its forward pass surrounds that of another step; wrap it by hand")
            for is_held, run in groupby(region, partial(_lies_in, wrapped)):
                if not is_held:
                    yield tuple(run)

    def training_edits(self, training: Training, forward: Forward) -> list[Edit]:
        """Raises `EditError`, with the reason, if the training cannot be rewritten."""
        self.needs, self.unsaved = [], None
        edits: list[Edit] = []
        scaler, holder = "", None
        if self.dtype == "float16":
            try:
                training = scaling.unwrapped(training)
                scaling.require_plain(training)
                obstacles.require_scalable(training.backwards[0])
                holder, scaler, edits = self._scaler(training, forward)
                edits += scaling.step_edits(training, scaler)
            except EditError as error:
                raise EditError(f"{error}. bfloat16 needs no scaler") from None

        def header(code: Sequence[ast.AST]) -> str:
            is_away = holder and module_of(holder.statement) is not module_of(code[0])
            follows = holder and is_away and holder.is_seen_from(code[0])
            return self.header(
                code, forward.feeding, f"enabled={scaler}.is_enabled()" * bool(follows)
            )

        regions, boundary = list(self._unwrapped(forward)), Boundary(forward.code)
        casts: list[Edit] = []
        for region in regions:
            edits += enclose(region, header(region))
            casts += boundary.edits(region)
        for backward in training.backwards:
            if backward in forward.inline:
                joined = not casts and any(_ends_at(r, statement_of(backward)) for r in regions)
                edits += _split(
                    backward, scaler, "" if joined else header([loss_of(backward) or backward])
                )
            elif scaler:
                edits += scalers.scale(backward, scaler)
        by_statement: dict[ast.stmt, list[ast.Call]] = {}
        for call in other_passes(forward):
            by_statement.setdefault(statement_of(call), []).append(call)
        edits += (edit for calls in by_statement.values() for edit in self.call_edits(calls))
        self.wrapped += (statement for region in regions for statement in region)
        self.wrapped += by_statement
        if by_statement:  # From the networks on, both passes then compute in float32.
            edits += (edit for call in inner_results(forward) for edit in in_place(call))
            casts += inner_distributions(forward.code)
        name = self.switch.name * (self.switch.name == switches.NAME)
        return [*self.needs, *edits, *casts, *torch_models.fixes(self.module, self.dtype, name)]

    def call_edits(self, calls: list[ast.Call]) -> list[Edit]:
        """Autocast for the networks that one statement calls. Their results are widened at once."""
        statement = statement_of(calls[0])
        if _lies_in(self.wrapped, statement) or _is_in_a_step(statement):
            return []
        names = (last_name(call.func) for call in own_calls(statement))
        if hasattr(statement, "body") or "step" in names:
            raise EditError(
                f"a network shares a statement with other work ({cite(statement)}); give it its own"
            )
        outer = [
            c for c in calls if not any(contains(other, c) for other in calls if other is not c)
        ]
        changes = enclose([statement], self.header([statement], []))
        return [*changes, *(edit for call in outer for edit in in_place(call))]


def _is_in_a_step(statement: ast.stmt) -> bool:
    found = (forward_of(training).code for training in trainings(module_of(statement)))
    return any(contains(node, statement) for code in found for node in code)


def _lies_in(statements: list[ast.stmt], node: ast.AST) -> bool:
    return any(contains(statement, node) for statement in statements)


def _split(backward: ast.Call, scaler: str, header: str) -> Iterator[Edit]:
    """`f(model(x)).backward()` becomes an assignment under autocast, then the backward pass."""
    statement, loss = statement_of(backward), receiver(backward)
    code = module_of(backward).source.code
    lead = code[code.rfind(b"\n", 0, start_of(statement)) + 1 : start_of(statement)]
    if lead.strip() or getattr(statement, "value", None) is not backward or loss is None:
        raise EditError("the forward and the backward pass share a line; split it")
    if not isinstance(statement, ast.Expr) or loss is not loss_of(backward):
        raise EditError("the forward and the backward pass share a statement; split it")
    indent, step, name = indentation(statement), indent_step(statement), fresh_name(loss, "loss")
    opening = f"{header}\n{indent}{step}" if header else step
    dot = code.rindex(b".", end_of(loss), end_of(backward.func))
    value = code[start_of(statement) : dot].decode().rstrip().replace("\n", f"\n{step}")
    scaled = f"{scaler}.scale({name})" if scaler else name
    new = f"{opening}{name} = {value}\n{indent}{scaled}"
    yield splice(statement, start_of(statement), dot, new)


def _ends_at(region: Block, statement: ast.stmt) -> bool:
    block = block_of(statement)
    return region[-1] in block and block.index(region[-1]) + 1 == block.index(statement)


def _is_settled(device: Device, holder: Holder) -> bool:
    """Whether a device is sure to be known where the scaler is made, and not to change."""
    subject, at = device.subject, holder.statement
    if subject is None or ".device.type" in device.form:
        return subject is None or stays_put(subject, at)
    if not isinstance(subject, ast.Attribute):
        return True
    named = module_of(at).attributes.get(subject.attr, ())
    stores = [n for n in named if isinstance(n.ctx, ast.Store) and text(n) == text(subject)]
    own = [store for store in stores if function_of(store) is function_of(at)]
    if own or (
        getattr(function_of(at), "name", "") == "__init__" and text(subject).startswith("self.")
    ):
        return any(
            always_precedes(store, at) or (holder.after and contains(at, store)) for store in own
        )
    return True
