"""Matrix products that give the angles of a sine or cosine, and that autocast runs in half."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.torch.autocast import autocast_at, is_lowered, runs_in_forward
from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.frameworks.torch.widths import categories, widths
from ampfix.analysis.library.ops import OPERANDS
from ampfix.analysis.library.third_party import REARRANGEMENTS
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument
from ampfix.analysis.tensors.dtypes import cast_to
from ampfix.analysis.tensors.evaluator import Alternatives, Operator
from ampfix.analysis.tensors.torch.operations import is_module, operation
from ampfix.analysis.values.abstract import AllocationSite, Field, Frame, Part
from ampfix.analysis.values.calls import library_calls, method_calls
from ampfix.analysis.values.origins import origin

WORDS = ("sin", "cos", "polar")
_Nodes = tuple[ast.expr, ...]


@dataclass(frozen=True, slots=True)
class Product:
    node: ast.expr
    float32: list[ast.expr]
    """The operands that are float32, or that have the dtype of the module's weights."""
    unknown: list[ast.expr]
    sinusoid: ast.Call
    region: Region | None


class _Products(Alternatives[ast.expr]):
    """The products whose results a value holds: rearranged, scaled or shifted at most."""

    unknown = ()

    def part(self, part: Part) -> _Nodes:
        is_other = isinstance(part.key, Field) and part.key.name not in ("T", "mT")
        return () if is_other else self.of_value(part.whole)

    def operator(self, node: Operator, frame: Frame | None) -> _Nodes:
        match node:
            case ast.BinOp(op=ast.MatMult()):
                return (node,)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right):
                return self.join(self.evaluate(side, frame) for side in (left, right))
            case ast.UnaryOp():
                return self.evaluate(node.operand, frame)
        return ()

    def apply(self, call: ast.Call, site: AllocationSite) -> _Nodes:
        if site.api in REARRANGEMENTS:
            return self.evaluate(argument(call, 0), site.frame)
        op = operation(call, site.frame)
        if op is None or op.name.startswith("nn."):
            return ()
        if is_lowered(call):
            return (call,)
        keeps = op.has("selects") or op.name in ("to", "float", "cuda", "mul")
        if not keeps or cast_to(op, site.frame) not in (None, ["float32"]):
            return ()
        given = op.given(*OPERANDS) or op.operands[:1]
        return self.join(self.evaluate(node, site.frame) for node in given)


_PRODUCTS = _Products("products")


def _operands(product: ast.expr) -> list[ast.expr]:
    if isinstance(product, ast.BinOp):
        return [product.left, product.right]
    op = operation(product)
    return op.tensors(*OPERANDS) if op else []


def _is_stored(operand: ast.expr) -> bool:
    """Whether an operand is a tensor of the module itself, such as a buffer, or a view of one."""
    op = operation(operand)
    inner = op.receiver if op and op.has("selects") else getattr(operand, "value", None)
    if isinstance(operand, ast.Attribute) and any(map(is_module, origin(inner))):
        return True
    return isinstance(inner, ast.expr) and _is_stored(inner)


def angle_products(module: Module) -> Iterator[Product]:
    """Those of float32 data, such as positions and frequencies, and of no layer's result."""
    sinusoids = [call for call, _ in library_calls(module, *(f"torch.{word}" for word in WORDS))]
    seen = set()
    for sinusoid in dict.fromkeys([*sinusoids, *method_calls(module, "sin", "cos")]):
        if (op := operation(sinusoid)) is None:
            continue
        angles = op.argument(1, "angle") if op.name == "polar" else op.argument(0, "input")
        for node in _PRODUCTS.evaluate(angles):
            region = autocast_at(node)
            if node in seen or not (region or runs_in_forward(node)):
                continue
            seen.add(node)
            found = {given: categories(widths(given, assume=True)) for given in _operands(node)}
            float32 = [given for given in found if found[given] == {"float32"}]
            float32 = float32 or list(filter(_is_stored, found))
            if float32 and all(possible <= {"float32", "unknown"} for possible in found.values()):
                yield Product(
                    node, float32, [g for g in found if g not in float32], sinusoid, region
                )
