"""Helper functions that keep PyTorch values out of a half dtype that would harm them."""

import ast

from ampfix.analysis.syntax.nodes import start_of
from ampfix.edits.casts import Caster
from ampfix.edits.expressions import splice, unwrap, wrap
from ampfix.edits.helpers import helper
from ampfix.edits.spelling import Spelling
from ampfix.sources.source import Edit

_TO_FLOAT32 = '''
    def to_float32(value):
        """Cast the half-precision tensors in a result of autocast to float32."""
        if isinstance(value, {torch}.Tensor):
            return value.float() if value.dtype in ({torch}.float16, {torch}.bfloat16) else value
        if isinstance(value, dict):
            for key in list(value):
                value[key] = {self}(value[key])
        elif isinstance(value, (list, tuple)):
            return getattr(value, "_make", type(value))(map({self}, value))
        elif (
            hasattr(value, "__dataclass_fields__")
            or isinstance(value, {torch}.distributions.Distribution)
            or type(value).__name__.endswith("Namespace")
        ):
            {self}(getattr(value, "__dict__", None))
        return value
'''
_RECURRENT = '''
    def in_float32(layer):
        """A recurrent layer with autocast off, since cuDNN would run it in float16, unscaled."""
        if not isinstance(layer, {torch}.nn.RNNBase):
            return layer

        def call(x, hx=None):
            dtype = layer.weight_ih_l0.dtype
            if hx is not None:
                hx = hx.to(dtype) if {torch}.is_tensor(hx) else tuple(h.to(dtype) for h in hx)
            with {torch}.autocast({device}, enabled=False):
                return layer(x.to(dtype), hx)

        return call
'''
_REPLICAS = '''
    def replicas_in_bfloat16(device_type):
        """DataParallel runs its replicas in new threads, where autocast would take float16."""
        return {torch}.nn.modules.module.register_module_forward_pre_hook(
            lambda *_: {torch}.%s
        )
'''


def nested_caster(at: ast.AST) -> Caster:
    """A cast through `to_float32`, for a value that may be a container or no float tensor."""
    function = helper(at, _TO_FLOAT32)
    return Caster(function.text, "", "", function.edits)


def recurrent_in_float32(
    call: ast.Call, device: str = "layer.weight_ih_l0.device.type"
) -> list[Edit]:
    """Rewrite `self.lstm(x)` as `in_float32(self.lstm)(x)`."""
    function = helper(call, _RECURRENT, device=device)
    starts = (start_of(keyword) for keyword in call.keywords if keyword.arg == "input")
    renamed = [splice(call, start, start + len("input"), "x") for start in starts]
    layer = call.func
    if isinstance(layer, ast.Attribute) and layer.attr == "forward":
        renamed += unwrap(layer, layer.value)
        layer = layer.value
    return [*function.edits, *renamed, *wrap(layer, f"{function.text}(", ")")]


def replicas_in_bfloat16(at: ast.AST, has_any_device: bool) -> Spelling:
    """A context manager that takes a device type. Before torch 2.4 it only works for CUDA."""
    setter = "set_autocast_dtype(device_type, " if has_any_device else "set_autocast_gpu_dtype("
    return helper(at, _REPLICAS % f"{setter}{{torch}}.bfloat16)")
