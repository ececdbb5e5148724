"""What the value of a `dtype=` argument says."""

import ast
from collections.abc import Sequence

from ampfix.analysis.library import dtypes as table
from ampfix.analysis.syntax.nodes import argument
from ampfix.analysis.tensors.facts import COMPUTE
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import AllocationSite, Field, Instance, Library, Part, Value
from ampfix.analysis.values.origins import origin

_WRAPPERS = ("numpy.dtype", "tensorflow.as_dtype")


def dtype_source(value: Value) -> Sequence[Value] | None:
    """The `x` of `x.dtype` or `K.dtype(x)`; None if the value is no tensor's dtype."""
    match value:
        case Part(key=Field(name="dtype")) if not isinstance(value.whole, Instance):
            return (value.whole,)
        case Part(key=Field(name="base_dtype")):
            return dtype_source(value.whole)
        case AllocationSite(api="keras.backend.dtype", node=ast.Call() as call):
            return origin(argument(call, 0), value.frame)
    return None


def spelled_dtypes(value: Value) -> list[str]:
    """The dtypes that a value names by itself: `""` if it is unknown, and nothing for None."""
    match value:
        case Library(name=name) if name.startswith(table.DTYPE_HOMES):
            names = table.TORCH_NAMES if "torch" in name else table.NAMES
            return [names.get(name.rpartition(".")[2], "")]
        case AllocationSite(node=ast.Constant(value=str() as name)):
            short = name.rpartition(".")[2]
            return [table.NAMES.get(short) or table.TORCH_NAMES.get(short, "")]
        case AllocationSite(node=ast.Constant(value=None)):
            return []
        case AllocationSite(
            api="keras.backend.floatx" | "keras.config.floatx" | "torch.get_default_dtype"
        ):
            return ["float32"]
        case AllocationSite(node=ast.Call() as call) if value.api in _WRAPPERS:
            given = origin(argument(call, 0), value.frame)
            plain = (inner for inner in given if getattr(inner, "api", "") not in _WRAPPERS)
            return [name for inner in plain for name in spelled_dtypes(inner)] or [""]
        case Part(key=Field(name="compute_dtype" | "_compute_dtype")):
            return [COMPUTE]
        case Part(whole=Instance(cls=cls), key=Field(name="dtype" | "variable_dtype")):
            return ["float32" if classes.is_keras(cls) else ""]
        case Part(key=Field(name="base_dtype")):
            return spelled_dtypes(value.whole)
    return [""]
