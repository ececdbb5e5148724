"""The edits that PyTorch models need besides autocast: float32 weights, and recurrent layers."""

import ast
import re
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.torch.autocast import region_at
from ampfix.analysis.frameworks.versions import is_older_than, may_be_older_than
from ampfix.analysis.library import ops
from ampfix.analysis.library.ops import GROUPS
from ampfix.analysis.library.releases import BFLOAT16_SINCE
from ampfix.analysis.library.third_party import ADAPTER_WORDS, PRETRAINED_MODEL
from ampfix.analysis.project import cite
from ampfix.analysis.queries import locally
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    ancestors,
    argument,
    call_of,
    is_main_guard,
    last_name,
    literal,
    module_of,
    parent,
    passed_to,
    text,
)
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.values.calls import library_calls, method_calls, receiver
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.origins import api, constant, library_names, origin
from ampfix.codemods.enable_amp.entry_points import program_files
from ampfix.edits.casts import TORCH
from ampfix.edits.half_values import recurrent_in_float32
from ampfix.errors import EditError
from ampfix.sources.source import Edit


def program_calls(module: Module, *apis: str) -> list[ast.Call]:
    """The calls of these library functions in the programs that include `module`."""
    files = program_files(module, *(name.rpartition(".")[2] for name in apis))
    return [call for file in files for call, _ in library_calls(file, *apis)]


def has_replicas(module: Module) -> bool:
    return bool(program_calls(module, "torch.nn.DataParallel", "torch.nn.parallel.data_parallel"))


def bfloat16_version(module: Module) -> str:
    """The torch version that the layers need for bfloat16. Empty if no older one is allowed."""
    for version, apis in BFLOAT16_SINCE.items():
        if may_be_older_than(module, "torch", version) and (found := program_calls(module, *apis)):
            needed = ".".join(map(str, version))
            if is_older_than(module, "torch", version):
                raise EditError(
                    f"CUDA has no bfloat16 for `{last_name(found[0].func)}` ({cite(found[0])}) "
                    f"before torch {needed}. Upgrade, or use float16"
                )
            return needed
    return ""


def _recurrent_constructors(file: Module) -> Iterator[ast.Call]:
    """The calls that may make a recurrent layer, as `self.rnn = getattr(nn, kind)(...)` does."""
    names = {name for name, op in ops.mentioning("recurrent").items() if op.library == "torch"}
    for call in file.all(ast.Call):
        if isinstance(call.func, ast.Call) and last_name(call.func.func) == "getattr":
            stored = " ".join(map(last_name, getattr(parent(call), "targets", ())))
            is_torch = "torch.nn" in library_names(argument(call.func, 0))
            if is_torch and re.search(r"(?i)rnn|lstm|gru|recurrent", f"{stored} {text(call.func)}"):
                yield call
        elif any(getattr(v, "name", "") in names for v in locally(call.func, origin)):
            yield call


def recurrent_layers(module: Module, files: list[Module]) -> Iterator[Edit]:
    """Keep these in float32: under any autocast cuDNN uses float16, with no loss scale here."""
    for layer in (call for file in files for call in _recurrent_constructors(file)):
        places = [use.node for use in uses(layer) if not use.path]
        forwards = (up for up in map(parent, places) if up and last_name(up) == "forward")
        calls = [call for call in dict.fromkeys(map(call_of, (*places, *forwards))) if call]
        is_demo = module_of(layer) is not module and any(map(is_main_guard, ancestors(layer)))
        if not (calls or is_demo) and any(map(passed_to, places)):
            raise EditError(
                f"cuDNN would run the layer at {cite(layer)} in float16, unscaled, and no call of "
                "it is in sight. Call it in a `forward` of your own, or use float16"
            )
        for call in calls:
            if (region := region_at(call)) and not region.enabled:
                continue
            if scripts := program_calls(module, "torch.jit.script", "torch.fx.symbolic_trace"):
                raise EditError(
                    f"cuDNN would run `{text(call.func)}` ({cite(call)}) in float16, unscaled, "
                    f"and a compiled graph ({cite(scripts[0])}) cannot keep it out. Use float16"
                )
            if may_be_older_than(module, "torch", (2, 5)) and module.project.mentioning("mps"):
                yield from recurrent_in_float32(call, edits.quoted(call, "cuda"))
            else:
                yield from recurrent_in_float32(call)


def _is_frozen(loader: ast.Call) -> bool:
    """Whether a model is only evaluated, as a teacher is."""
    methods = {last_name(call.func) for call in _method_calls_on(loader)}
    return not methods.isdisjoint(("eval", "requires_grad_")) and methods.isdisjoint(
        ("train", "parameters", "named_parameters", "save_pretrained")
    )


def _method_calls_on(model: ast.Call) -> Iterator[ast.Call]:
    places = {use.node for use in uses(model) if not use.path}
    for module in dict.fromkeys(map(module_of, places)):
        yield from (call for call in module.all(ast.Call) if receiver(call) in places)


def master_weights(module: Module, files: list[Module], switch: str = "") -> Iterator[Edit]:
    """Make `from_pretrained` load float32 weights; transformers 5 keeps the saved dtype.

    `switch` is a global of `module`. Adapters keep their own weights in float32.
    """
    if program_files(module, *ADAPTER_WORDS):
        return
    for call in (call for file in files for call in method_calls(file, "from_pretrained")):
        if not any(map(PRETRAINED_MODEL.match, [api(call), *library_names(call.func)])):
            continue
        given = argument(call, None, "dtype", "torch_dtype")
        if _is_frozen(call) or (given is None and is_older_than(module, "transformers", (5,))):
            continue
        is_default = given is None or literal(given) is None
        halves = {*GROUPS["half"]}
        is_half = constant(given) in ("auto", *halves) or halves.intersection(named_dtypes(given))
        if is_half and not module.project.settings.forces_switch:
            raise EditError(
                f"the weights are loaded in half ({cite(call)}), so small updates are lost. "
                "Load them as torch.float32"
            )
        if is_default and not all(keyword.arg for keyword in call.keywords):
            yield from TORCH.around(call)  # The other options may hold a dtype.
        elif is_default or is_half:
            float32 = edits.spell(call, "torch.float32")
            value = float32.text
            if switch and module_of(call) is module:
                value += f" if {switch} else {text(given) if given else None}"
            is_old = may_be_older_than(module, "transformers", (4, 56))
            yield from float32.edits
            if given:
                yield from edits.replace(given, value)
            else:
                yield from edits.set_keyword(call, "torch_dtype" if is_old else "dtype", value)


def fixes(module: Module, precision: str, switch: str = "", by_name: bool = False) -> list[Edit]:
    """All of these edits. With `by_name`, a config may select any model in the repository."""
    words = ("from_pretrained", "LSTM", "GRU", "RNN", "rnn")
    files = program_files(module, *words, anywhere=by_name)
    found = list(master_weights(module, files, switch))
    return [*found, *(recurrent_layers(module, files) if precision == "bfloat16" else ())]
