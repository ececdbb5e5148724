"""Writes the `with` line of a block in which torch's autocast is off."""

import ast

from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.frameworks.torch.scripting import (
    may_be_on_meta,
    may_be_scripted,
    may_be_traced,
)
from ampfix.analysis.library.autocast import BY_DEVICE, OF_ONE_DEVICE
from ampfix.analysis.syntax.nodes import (
    argument,
    contains,
    end_of,
    is_simple,
    module_of,
    start_of,
    text,
)
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.origins import api
from ampfix.edits.spelling import quoted, spell
from ampfix.errors import EditError
from ampfix.sources.passage import spliced
from ampfix.sources.source import Edit


def edited_text(node: ast.AST, changes: list[Edit]) -> str:
    """The text of `node` with the given edits applied."""
    code, at = module_of(node).source.code, start_of(node)
    ordered = sorted(changes, key=lambda edit: (edit.start, edit.end))
    splices = ((edit.start - at, edit.end - at, edit.text.encode()) for edit in ordered)
    return spliced(code[at : end_of(node)], splices).decode()


def autocast_off(at: ast.AST, region: Region | None, tensor: str) -> tuple[str, tuple[Edit, ...]]:
    """The `with` line, written like the one that opens `region`, and the imports for it."""
    managers, imports = disabling_managers(at, region, tensor)
    return f"with {', '.join(managers)}:", imports


def disabling_managers(
    at: ast.AST, region: Region | None, tensor: str, observed: str = "", device_code: str = ""
) -> tuple[list[str], tuple[Edit, ...]]:
    """The context managers that switch autocast off at `at`, and the imports for them.

    The device type comes from the variable `tensor`, or else from the expression `device_code`.
    `observed` is the type that a run showed. It is only added to CUDA and the CPU, since the
    program may run on other devices too.
    """
    if region and contains(region.node, at) and contains(region.node, region.call):
        opener, device = region.call.func, argument(region.call, 0, "device_type")
        if api(region.call) in OF_ONE_DEVICE:
            return [f"{text(opener)}(enabled=False)"], ()
        if api(region.call) in BY_DEVICE and device and is_simple(device):
            return [f"{text(opener)}({text(device)}, enabled=False)"], ()
    if region and region.api in OF_ONE_DEVICE:
        old = spell(at, region.api)
        return [f"{old.text}(enabled=False)"], old.edits
    if not (tensor or observed):
        raise EditError("no variable shows the device")
    devices = [f"{tensor}.device.type" if tensor else device_code]
    # Autocast refuses `meta`, and TorchScript and torch.fx need the device as a constant.
    if not devices[0] or may_be_scripted(at) or may_be_traced(at) or may_be_on_meta(at):
        devices = [quoted(at, name) for name in dict.fromkeys(("cuda", "cpu", observed or "cpu"))]
    autocast = spell(at, "torch.autocast")
    return [f"{autocast.text}({device}, enabled=False)" for device in devices], autocast.edits


def variable_in(node: ast.expr) -> str:
    """A variable that holds a tensor on the same device as `node`. Empty if there is none."""
    while not is_simple(node):
        op = operation(node)
        inner = getattr(node, "value", None)
        if op and (op.receiver or op.has("method") or op.name.startswith("nn.")):
            inner = op.argument(0)
        if not isinstance(inner, ast.expr):
            return ""
        node = inner
    return text(node)
