"""Compute rotary and Fourier angles in float32.

Autocast runs every matrix product in half, even of operands that were cast to float32. bfloat16
cannot tell positions above 256 apart, nor float16 those above 2,048, so the sines and cosines of
`positions @ frequencies` are wrong, and nothing raises. The product is made with autocast off or,
for the einsum of two vectors, by `torch.outer`, which autocast leaves alone. Every `nn.Module` is
checked as if it ran under autocast.

Before:
    import torch

    class Rotary(torch.nn.Module):
        def forward(self, positions, rates):
            angles = positions[:, None].float() @ rates[None].float()
            return angles.cos(), angles.sin()

After:
    import torch

    class Rotary(torch.nn.Module):
        def forward(self, positions, rates):
            with torch.autocast(positions.device.type, enabled=False):
                angles = positions[:, None].float() @ rates[None].float()
            return angles.cos(), angles.sin()

Declines:
    It leaves products that take a layer's result, those with no operand that is float32 or the
    module's own, and tables that are built in `__init__`. The fix is unsafe in a program that uses
    TorchScript or makes its weights half, and where the repository's torch may lack
    `torch.autocast` for the device.
"""

import ast
import re
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.torch.autocast import ignores_autocast
from ampfix.analysis.frameworks.torch.float64 import half_program
from ampfix.analysis.frameworks.torch.scripting import may_be_scripted, may_be_traced
from ampfix.analysis.frameworks.torch.widths import dtype_source
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import literal, module_of, statement_of, text
from ampfix.analysis.tensors.dtypes import cast_to
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.origins import api
from ampfix.codemods.torch.rotary_angles.products import WORDS, Product, angle_products
from ampfix.edits.autocast_blocks import autocast_off, edited_text, variable_in
from ampfix.edits.casts import TORCH
from ampfix.edits.statements import indent_step
from ampfix.edits.temporaries import Simple, assignment, can_extract
from ampfix.errors import EditError
from ampfix.rule import Fix, Proposal, Rule
from ampfix.sources.source import Edit

_OUTER = re.compile(r"\s*(\w)\s*,\s*(\w)\s*->\s*\1\s*\2\s*")


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for product in angle_products(module):
        user = product.sinusoid
        message = f"Autocast runs this product in half, which merges large angles ({cite(user)})."
        evidence: list[tuple[ast.AST, str]] = [(user, "its result is taken as an angle")]
        evidence += [product.region.evidence] if product.region else []
        try:
            fix = _outer(product.node) or Fix.of(_in_float32(product), safe=_is_safe(product))
        except EditError:
            advice = "Compute it from float32 operands under `autocast(..., enabled=False)`."
            yield Proposal(product.node, f"{message} {advice}", None, evidence)
        else:
            yield Proposal(product.node, message, fix, evidence)


def _outer(node: ast.expr) -> Fix | None:
    if not isinstance(node, ast.Call) or api(node) != "torch.einsum" or len(node.args) != 3:
        return None
    equation = _OUTER.fullmatch(str(literal(node.args[0])))
    if not equation or equation[1] == equation[2]:
        return None
    outer = edits.spell(node, "torch.outer")
    call = f"{outer.text}({text(node.args[1])}, {text(node.args[2])})"
    return None if "#" in text(node) else Fix.of(edits.replace(node, call), outer.edits)


def _is_safe(product: Product) -> bool:
    """Whether autocast can be switched off. It came in 1.10, and raises for MPS before 2.5."""
    module = module_of(product.node)
    project, stated = module.project, requirements(module.project, "torch", module.path)
    # A graph that torch.fx has traced keeps no `with`.
    is_compiled = may_be_scripted(product.node) or may_be_traced(product.node)
    if is_compiled or half_program(product.node):
        return False
    if product.region:
        return True
    if project.mentioning("mps"):
        return bool(stated) and all(r.is_at_least((2, 5)) for r in stated)
    return not any(r.allows_older_than((1, 10)) for r in stated)


def _operand_casts(product: Product) -> list[Edit]:
    """With autocast off the operands must agree. A buffer's dtype follows `model.double()`."""
    float32 = product.float32[0]
    is_cast = any(cast_to(op, None) for op in filter(None, map(operation, ast.walk(float32))))
    like = "" if is_cast else variable_in(float32)
    others = (given for given in product.unknown if not _follows(given, like))
    return [edit for given in others for edit in TORCH.around(given, like and f"{like}.dtype")]


def _follows(operand: ast.expr, tensor: str) -> bool:
    source = dtype_source(op) if (op := operation(operand)) else None
    return source is not None and text(source) == tensor


def _in_float32(product: Product) -> list[Edit]:
    node, statement = product.node, statement_of(product.node)
    inside = set(ast.walk(node))
    if not all(ignores_autocast(inner) for inner in inside - {node}):
        raise EditError("an operand needs autocast")
    tensors = map(variable_in, [*product.float32, *product.unknown])
    header, imports = autocast_off(node, product.region, next(filter(None, tensors), ""))
    casts = _operand_casts(product)
    others = set(ast.walk(statement)) - inside
    if isinstance(statement, Simple) and all(map(ignores_autocast, others)):
        return [*imports, *edits.enclose([statement], header), *casts]
    if not can_extract(node, [*filter(ignores_autocast, others)]):
        raise EditError("the product would run out of turn")
    name = edits.fresh_name(statement, "angles")
    line = indent_step(statement) + assignment(name, edited_text(node, casts))
    return [*imports, *edits.insert_before(statement, [header, line]), *edits.replace(node, name)]


RULE = Rule(
    "rotary-angles", __doc__, check, triggers=WORDS, crosses_files=True, severity="wrong-numbers"
)
