"""`dtype_of`: the library and dtype of an expression, from what made its value."""

import ast
from dataclasses import replace

from ampfix.analysis.library import ops
from ampfix.analysis.library.dtypes import TORCH_ONLY_METHODS
from ampfix.analysis.library.third_party import REARRANGEMENTS
from ampfix.analysis.library.torch import TRANSFORMS
from ampfix.analysis.syntax.nodes import argument
from ampfix.analysis.tensors import numpy_dtypes
from ampfix.analysis.tensors.arrays import Arrays
from ampfix.analysis.tensors.facts import UNKNOWN, Fact, Facts, merged
from ampfix.analysis.tensors.keras import dtypes as keras_dtypes
from ampfix.analysis.tensors.keras.graph import callees
from ampfix.analysis.tensors.keras.operations import builtin_loss, is_metric_state
from ampfix.analysis.tensors.operations import Operation, method_call, operation_of
from ampfix.analysis.tensors.torch import dtypes as torch_dtypes
from ampfix.analysis.tensors.torch.operations import is_module
from ampfix.analysis.values.abstract import (
    APPLIED,
    AUTOCAST,
    AllocationSite,
    Field,
    Frame,
    Part,
    Value,
)
from ampfix.analysis.values.origins import merged_origin, origin


class Dtypes(Arrays):
    """Dtypes under a mixed Keras policy, and with torch's autocast off."""

    def leaf(self, value: Value) -> Facts:
        if (
            isinstance(value, AllocationSite)
            and isinstance(value.node, ast.arg)
            and value.api == AUTOCAST
        ):
            return keras_dtypes.of_input(value.node)
        return super().leaf(value)

    def part(self, part: Part) -> Facts:
        whole, key = part.whole, part.key
        if key in (Field("weight"), Field("bias")) and is_module(whole):
            return (Fact("torch", "float32", getattr(whole, "node", None)),)
        if isinstance(whole, AllocationSite) and isinstance(call := whole.node, ast.Call):
            if found := numpy_dtypes.of_part(self, part):
                return found
            if whole.api == APPLIED and isinstance(key, int):
                layers = origin(call.func, whole.frame)
                if found := self.join(keras_dtypes.of_layer(self, layer, key) for layer in layers):
                    return found
            elif key == 1 and operation_of(whole).has("pair"):
                # NumPy's `max` and `sort` give no indices.
                kinds = {fact.kind or "torch" for fact in self.of_value(whole)} - {
                    "numpy",
                    "pandas",
                }
                if kinds:
                    return tuple(Fact(kind, "int64", call) for kind in sorted(kinds))
        return super().part(part)

    def layer(self, call: ast.Call, site: AllocationSite) -> Facts:
        if builtin_loss(call, site.frame):
            return self.evaluate(argument(call, 1, "y_pred"), site.frame)
        layers = callees(call, site.frame)
        return (
            self.join(keras_dtypes.of_layer(self, layer) for layer in layers)
            or self.join(torch_dtypes.of_layer(self, call, layer, site.frame) for layer in layers)
            or UNKNOWN
        )

    def apply(self, call: ast.Call, site: AllocationSite) -> Facts:
        api, frame = site.api, site.frame
        if (found := self.builtin(call, api, frame)) is not None:
            return found
        if is_metric_state(site):
            return keras_dtypes.layer_dtype(self, call, frame, "float32")
        match api.partition(".")[0]:
            case "":
                return self._method(method_call(call), frame)
            case "torch":
                return torch_dtypes.of_function(self, call, api, frame)
            case _ if api.startswith(f"{TRANSFORMS}functional."):
                return torch_dtypes.of_layer(self, call, site, frame) or UNKNOWN
            case "tensorflow" | "keras":
                return keras_dtypes.of_function(self, call, api, frame)
            case _ if api in REARRANGEMENTS:
                return self.first_argument(call, frame)
        return numpy_dtypes.of_function(self, call, api, frame)

    def _method(self, op: Operation, frame: Frame | None) -> Facts:
        call, name = op.call, op.name
        if name == "add_weight":
            return keras_dtypes.of_weight(self, call, frame)
        if found := self.join(
            numpy_dtypes.of_object_method(self, call, owner, frame)
            or torch_dtypes.of_distribution(self, call, owner)
            for owner in merged_origin(op.receiver, frame)
        ):
            return found
        results: list[Fact] = []
        for fact in self.evaluate(op.receiver, frame):
            if name in ("tolist", "item"):
                dtype = "float64" if fact.dtype.startswith(("float", "comput")) else fact.dtype
                results.append(
                    Fact("python", dtype, call, name == "item", name != "item", fact.large_source)
                )
            elif name == "numpy":
                results.append(replace(fact, kind="numpy"))
            elif fact.kind == "torch" or (not fact.kind and name in TORCH_ONLY_METHODS):
                results += torch_dtypes.of_method(self, call, (fact,), frame)
            elif not fact.kind and op.record and not ops.method("numpy", name):
                # It may be torch's, but a string or a data frame has such methods too.
                found = self.operation(op, frame, (fact,))
                results += (f if f.dtype else Fact() for f in found)
            else:
                results += numpy_dtypes.of_method(self, call, fact, frame)
        return merged(results)


_DTYPES = Dtypes("dtypes")
of_value, of_values = _DTYPES.of_value, _DTYPES.of_values


def dtype_of(node: ast.AST | None, frame: Frame | None = None) -> Facts:
    """Everything that `node` may be."""
    return _DTYPES.evaluate(node, frame)


def of_layer_result(layer: Value) -> Facts:
    """What a Keras layer gives."""
    return keras_dtypes.of_layer(_DTYPES, layer)


def named_dtypes(node: ast.AST | None, frame: Frame | None = None) -> list[str]:
    """The dtypes that a `dtype=` argument may name; `""` for one that is unknown."""
    return list(dict.fromkeys(name for value in origin(node, frame) for name in dtype_names(value)))


def dtype_names(value: Value) -> list[str]:
    return [fact.dtype for fact in _DTYPES.named(value)]


def cast_to(method: Operation, frame: Frame | None) -> list[str] | None:
    """The dtypes that a torch method casts to (`""` if unknown); None if it is no cast."""
    found = torch_dtypes.of_cast(_DTYPES, method, frame)
    return None if found is None else [fact.dtype for fact in found]
