"""Writes the autocast regions and the GradScaler of PyTorch training loops."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

from ampfix.analysis.frameworks.gpu_choice import hides_gpus_after
from ampfix.analysis.frameworks.torch.steps import Training, loss_of, trainings
from ampfix.analysis.frameworks.versions import is_older_than, may_be_older_than
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import always_precedes, branches_to
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Def,
    ancestors,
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
from ampfix.codemods.enable_amp import (
    checkpoints,
    scaler_steps,
    switches,
    torch_models,
    torch_preconditions,
)
from ampfix.codemods.enable_amp.compared_passes import inner_results, other_passes
from ampfix.codemods.enable_amp.devices import Device, devices_at, stays_on_device
from ampfix.codemods.enable_amp.forward_passes import Block, Forward, forward_of
from ampfix.codemods.enable_amp.lookups import by_statement, require_version
from ampfix.codemods.enable_amp.scaler_names import ScalerNames
from ampfix.codemods.enable_amp.scaler_sites import ScalerSite, scaler_site
from ampfix.codemods.enable_amp.switches import HAS_GPU
from ampfix.codemods.enable_amp.torch_upcasts import Boundary, inner_distributions, upcast
from ampfix.edits import scalers
from ampfix.edits.expressions import splice
from ampfix.edits.half_values import replicas_in_bfloat16
from ampfix.edits.helpers import first_code, is_optional
from ampfix.edits.new_imports import add_import
from ampfix.edits.parameters import add_parameter
from ampfix.edits.spelling import fresh_name, quoted, spell
from ampfix.edits.statements import (
    begins_line,
    enclose,
    indent_step,
    indentation,
    insert_after,
    insert_before,
)
from ampfix.errors import EditError
from ampfix.sources.source import Edit

_FSDP = (
    "torch.distributed.fsdp.FullyShardedDataParallel",
    "torch.distributed.fsdp.fully_sharded_data_parallel.FullyShardedDataParallel",
)


class _Statements:
    """A set of statements, with quick tests for the nodes inside them and around them."""

    def __init__(self) -> None:
        self._statements: set[ast.AST] = set()
        self._ancestors: set[ast.AST] = set()

    def add(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._statements.add(statement)
            self._ancestors.update(ancestors(statement))

    def contain(self, node: ast.AST) -> bool:
        return not self._statements.isdisjoint((node, *ancestors(node)))

    def have_one_inside(self, node: ast.AST) -> bool:
        return node in self._ancestors


class LoopEditor:
    """Makes the edits for the trainings of one file, which may share scalers and regions."""

    def __init__(self, module: Module, dtype: str) -> None:
        self.module, self.dtype = module, dtype
        self.scalers: dict[tuple[ScalerSite, frozenset[str]], str] = {}
        self.scaler_names = ScalerNames(module)
        self.wrapped = _Statements()
        """The statements that have been put under autocast."""
        self.imports: list[Edit] = []
        """The imports and definitions that the latest edits depend on."""
        self.switch = switches.Switch(switches.NAME)
        self.checkpoint_without_scaler: ast.Call | None = None
        """A checkpoint of the latest optimizer to which its scaler could not be added."""

    def _is_older_than(self, *version: int) -> bool:
        return is_older_than(self.module, "torch", version)

    def _may_be_older_than(self, *version: int) -> bool:
        return may_be_older_than(self.module, "torch", version)

    def _may_fail_on_mps(self) -> bool:
        """Whether the program may run on an Apple GPU with a torch that raises there.

        Autocast raises before torch 2.5, even when it is disabled, and the scaler before 2.8.
        """
        first = (2, 8) if self.dtype == "float16" else (2, 5)
        return self._may_be_older_than(*first) and bool(self.module.project.mentioning("mps"))

    def _torch(self, at: ast.AST) -> str:
        spelling = spell(at if is_optional(at, "torch") else first_code(at), "torch")
        self.imports += spelling.edits
        return spelling.text

    def _builtin(self, at: ast.AST, name: str) -> str:
        spelling = spell(at, f"builtins.{name}")
        self.imports += spelling.edits
        return spelling.text

    def _condition(self, at: ast.stmt) -> str:
        """Code that tests whether the machine supports the precision."""
        if self.dtype == "bfloat16":
            condition = switches.has_bfloat16(self.module)
            if version := torch_models.bfloat16_version(self.module):
                condition = f"({condition} and {{torch}}.__version__ >= {quoted(at, version)})"
            return f"not {HAS_GPU} or {condition}"
        if self._is_older_than(2, 3) or self._may_fail_on_mps():
            return HAS_GPU
        if self._may_be_older_than(2, 3):
            has = self._builtin(first_code(at), "hasattr")
            return f"{HAS_GPU} or {has}({{torch}}, {quoted(at, 'GradScaler')})"
        return "True"

    def _enabled(self, at: ast.stmt) -> str:
        self.switch = switches.switch_at(at, self._condition(at))
        self.imports += self.switch.edits
        return f"enabled={self.switch.text}"

    def _device(self, device: Device, at: ast.stmt) -> str:
        form = re.sub(r"^next\b", lambda _: self._builtin(at, "next"), device.form)
        if device.subject and self._may_fail_on_mps():
            form = f'"cuda" if {form} == "cuda" else "cpu"'
        form = re.sub(r'"(\w+)"', lambda word: quoted(at, word[1]), form)
        return form.format(text(device.subject) if device.subject else "", torch=self._torch(at))

    def header(self, code: Sequence[ast.AST], feeding: Sequence[ast.AST], enabled: str = "") -> str:
        """The `with torch.autocast(...):` line for `code`."""
        needed = (1, 10) if self.dtype == "bfloat16" else (1, 6)
        require_version(self.module, "torch", needed, f"{self.dtype} autocast")
        at = statement_of(code[0])
        torch, enabled = self._torch(at), enabled or self._enabled(at)
        if self._is_older_than(1, 10):
            return f"with {torch}.cuda.amp.autocast({enabled}):"
        device = self._device(next(devices_at([*feeding, *code], at)), at)
        cache = ", cache_enabled=False" if torch_preconditions.pauses_gradients(code) else ""
        managers = f"{torch}.autocast({device}, dtype={torch}.{self.dtype}, {enabled}{cache})"
        if self.dtype == "bfloat16" and torch_models.has_replicas(self.module):
            replicas = replicas_in_bfloat16(at, not self._may_be_older_than(2, 4))
            self.imports += replicas.edits
            managers += f", {replicas.text}({device})"
        return f"with {managers}:"

    def _make_scaler(self, site: ScalerSite, name: str, forward: Forward) -> list[Edit]:
        at = site.statement
        torch, enabled = self._torch(at), self._enabled(at)
        found = devices_at([*forward.feeding, *forward.code], at)
        device = self._device(next(d for d in found if _is_final_at(d, site)), at)
        if parent(at) is module_of(at).tree and not site.after:
            if is_optional(at, "torch"):
                raise EditError("its scaler would have to be made where torch may be missing")
            if hides_gpus_after(at):  # A CUDA scaler would start CUDA; a CPU one works too.
                if self._may_be_older_than(2, 3):
                    raise EditError("its scaler would start CUDA before the GPU is chosen")
                device = quoted(at, "cpu")
        old = f"{name} = {torch}.cuda.amp.GradScaler({enabled})"
        lines = [f"{name} = {torch}.amp.GradScaler({device}, {enabled})"]
        if sharded := torch_models.program_calls(self.module, *_FSDP):
            lines = self._sharded_scaler(site, sharded[0], name, lines[0], device, enabled)
        elif self._is_older_than(2, 3):
            lines = [old]
        elif self._may_be_older_than(2, 3):
            test = f"if {self._builtin(at, 'hasattr')}({torch}, {quoted(at, 'GradScaler')}):"
            step = indent_step(at)
            lines = [test, step + lines[0], "else:", step + old]
        if site.after:
            return insert_after(at, lines)
        return insert_before(at, [*lines, "", ""] if isinstance(at, Def | ast.ClassDef) else lines)

    def _sharded_scaler(
        self, site: ScalerSite, fsdp: ast.Call, name: str, plain: str, device: str, enabled: str
    ) -> list[str]:
        """The lines for FSDP's scaler, which reports an overflow to all ranks of its group."""
        at, is_old = site.statement, self._may_be_older_than(2, 3)
        lines = [
            "from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler",
            f"{name} = ShardedGradScaler({f'{device}, ' * (not is_old)}{enabled})",
        ]
        if all(is_main_guard(branch) for branch, _ in branches_to(fsdp)):
            self.imports += add_import(at, lines[0], "torch")
            return lines[1:]
        if is_old or not (site.after or function_of(at)):
            raise EditError(f"only some runs use FSDP ({cite(fsdp)}), which needs its own scaler")
        self.imports += add_import(at, lines[0], "torch")
        test, step = f"if {self._torch(at)}.distributed.is_initialized():", indent_step(at)
        return [test, step + lines[1], "else:", step + plain]

    def _scaler(self, training: Training, forward: Forward) -> tuple[ScalerSite, str, list[Edit]]:
        """The scaler's site, name and edits. Loops share one if site and optimizers are equal."""
        optimizers = scaler_steps.optimizers(training)
        saved = []
        for call in checkpoints.state_dict_calls(receiver(training.steps[-1]) or optimizers[-1]):
            if module_of(call).path in self.module.project.workspace.editable:
                saved.append(call)
            else:
                self.checkpoint_without_scaler = call
        if not checkpoints.can_add_key(saved):
            saved, self.checkpoint_without_scaler = [], saved[0]
        site = scaler_site(
            training, optimizers, [c for c in saved if checkpoints.state_edits(c, "scaler")]
        )
        key = site, frozenset(map(text, optimizers))
        name = self.scalers[key] = self.scalers.get(key) or self.scaler_names.new(site)
        edits = self._make_scaler(site, name, forward)
        edits += add_parameter(site.consumer, name, name) if site.consumer else ()
        file, is_global = module_of(site.statement), not function_of(site.statement)
        for call in saved:
            if (added := checkpoints.state_edits(call, name)) and site.is_in_scope_at(call):
                edits += added
            elif (
                added
                and is_global
                and not site.after
                and (new := switches.import_of(name, file, call))
            ):
                edits += (*new, *added)
            else:
                self.checkpoint_without_scaler = call
        return site, name, edits

    def _new_regions(self, forward: Forward) -> Iterator[Block]:
        """The regions, without the statements that another loop has put under autocast."""
        for region in forward.regions:
            elsewhere, file = _Statements(), module_of(region[0])
            for training in trainings(file) if file is not self.module else ():
                elsewhere.add(chain.from_iterable(forward_of(training).regions))
            wrapped = self.wrapped, elsewhere
            if any(each.have_one_inside(statement) for each in wrapped for statement in region):
                raise EditError("its forward pass surrounds that of another step; wrap it by hand")
            flags = {s: any(each.contain(s) for each in wrapped) for s in region}
            for is_wrapped, statements in groupby(region, flags.get):
                if not is_wrapped:
                    yield tuple(statements)

    def training_edits(self, training: Training, forward: Forward) -> list[Edit]:
        """All the edits for one loop. Raises `EditError`, with the reason, if it cannot be done."""
        self.imports, self.checkpoint_without_scaler = [], None
        edits: list[Edit] = []
        scaler, site = "", None
        if self.dtype == "float16":
            try:
                training = scaler_steps.with_wrapper_steps(training)
                scaler_steps.require_plain_steps(training)
                torch_preconditions.require_scalable(training.backwards[0])
                site, scaler, edits = self._scaler(training, forward)
                edits += scaler_steps.step_edits(training, scaler)
            except EditError as error:
                raise EditError(f"{error}. bfloat16 needs no scaler") from None

        def header(code: Sequence[ast.AST]) -> str:
            is_in_other_file = site and module_of(site.statement) is not module_of(code[0])
            follows = site and is_in_other_file and site.is_in_scope_at(code[0])
            return self.header(
                code, forward.feeding, f"enabled={scaler}.is_enabled()" * bool(follows)
            )

        regions, boundary = list(self._new_regions(forward)), Boundary(forward.code)
        casts: list[Edit] = []
        for region in regions:
            edits += enclose(region, header(region))
            casts += boundary.edits(region)
        for backward in training.backwards:
            if backward in forward.inline:
                joined = not casts and any(_ends_at(r, statement_of(backward)) for r in regions)
                edits += _split_backward(
                    backward, scaler, "" if joined else header([loss_of(backward) or backward])
                )
            elif scaler:
                edits += scalers.scale(backward, scaler)
        passes = by_statement(other_passes(forward))
        edits += (edit for calls in passes.values() for edit in self.call_edits(calls))
        self.wrapped.add(chain(*regions, passes))
        if passes:  # From the networks on, both passes then compute in float32.
            edits += (edit for call in inner_results(forward) for edit in upcast(call))
            casts += inner_distributions(forward.code)
        name = self.switch.name * (self.switch.name == switches.NAME)
        return [*self.imports, *edits, *casts, *torch_models.fixes(self.module, self.dtype, name)]

    def call_edits(self, calls: list[ast.Call]) -> list[Edit]:
        """Put one statement's network calls under autocast, and cast their results to float32."""
        statement = statement_of(calls[0])
        if self.wrapped.contain(statement) or _is_in_training_step(statement):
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
        return [*changes, *(edit for call in outer for edit in upcast(call))]


def _is_in_training_step(statement: ast.stmt) -> bool:
    found = (forward_of(training).code for training in trainings(module_of(statement)))
    return any(contains(node, statement) for code in found for node in code)


def _split_backward(backward: ast.Call, scaler: str, header: str) -> Iterator[Edit]:
    """Split `f(model(x)).backward()` into an assignment under autocast and the backward call."""
    statement, loss = statement_of(backward), receiver(backward)
    code = module_of(backward).source.code
    is_whole_statement = getattr(statement, "value", None) is backward
    if not (begins_line(statement) and is_whole_statement) or loss is None:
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


def _is_final_at(device: Device, site: ScalerSite) -> bool:
    """Whether a device expression has its final value where the scaler is created."""
    subject, at = device.subject, site.statement
    if subject is None or ".device.type" in device.form:
        return subject is None or stays_on_device(subject, at)
    if not isinstance(subject, ast.Attribute):
        return True
    named = module_of(at).attributes.get(subject.attr, ())
    stores = [n for n in named if isinstance(n.ctx, ast.Store) and text(n) == text(subject)]
    own = [store for store in stores if function_of(store) is function_of(at)]
    if own or (
        getattr(function_of(at), "name", "") == "__init__" and text(subject).startswith("self.")
    ):
        return any(
            always_precedes(store, at) or (site.after and contains(at, store)) for store in own
        )
    return True
