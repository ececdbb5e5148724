"""Keep mask constants such as -1e9 within the range of float16.

The largest float16 is 65504. torch raises when it has to fill a float16 tensor with -1e9, or
silently writes -inf, which turns a fully masked row into NaN. In TensorFlow `mask * -1e9` makes
every row NaN. The constant is limited where it is used, by the dtype of the tensor that it meets,
so float32 code computes what it did before. A mask that is added to scores gets -3e4, which leaves
room for the sum.

Before:
    import torch

    def attend(query, key, padding):
        scores = query @ key.transpose(-2, -1)
        return scores.masked_fill(padding, -1e9).softmax(-1)

After:
    import torch

    def attend(query, key, padding):
        scores = query @ key.transpose(-2, -1)
        return scores.masked_fill(padding, max(-1e9, torch.finfo(scores.dtype).min)).softmax(-1)

Declines:
    It leaves -1e4 and -inf, tensors that are float32 or integer, a float32 mask that is added to
    half scores in torch (the sum is float32), and code that already chooses by dtype. In a program
    that uses TorchScript it writes a conditional, because `finfo` does not compile; under torch.fx,
    where no dtype can be read, it lets the constant overflow and calls `nan_to_num`. It reports a
    constant whose tensor has no name and cannot be given one.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.torch.scripting import may_be_scripted, may_be_traced
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, is_simple, last_name, parent, text
from ampfix.analysis.values.origins import api
from ampfix.codemods.mask_overflow import keras_masks, torch_masks
from ampfix.codemods.mask_overflow.constants import Overflow, files_but_jax, huge_constants
from ampfix.edits.casts import TORCH, dtype_name
from ampfix.edits.expressions import stands_alone
from ampfix.edits.temporaries import can_extract, extract_variable
from ampfix.edits.visibility import is_builtin
from ampfix.rule import Fix, Proposal, Rule
from ampfix.sources.source import Edit

_FLOAT32_LIMIT = 3.39e38
"""Beyond this, a number does not fit bfloat16 either."""


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for value, number, source in huge_constants(module):
        for found in torch_masks.overflows(value, number) or keras_masks.overflows(value, number):
            halves = "float16 or bfloat16" if abs(number) > _FLOAT32_LIMIT else "float16"
            outcome = "this raises" if found.raises else "it becomes infinite"
            like = brief(found.like)
            message = f"{number:g} does not fit {halves}, which `{like}` may be: {outcome}."
            fix = _fix(found)
            if fix is None:
                message += (
                    " Give that tensor a name and limit the constant by its dtype, or mask in"
                    " float32."
                )
            evidence: list[tuple[ast.AST, str]]
            evidence = [] if source is found.value else [(source, "the constant is set here")]
            evidence += found.evidence
            yield Proposal(found.value, message, fix, evidence, "crash" if found.raises else None)


def _fix(found: Overflow) -> Fix | None:
    like = found.like
    if is_simple(like):
        dtype = text(like) if found.is_dtype else f"{text(like)}.dtype"
        return Fix.of(_limited(found, dtype), safe=found.sure)
    if not can_extract(like):
        return None
    name = edits.fresh_name(like, "unmasked")
    return Fix.of(extract_variable(like, name), _limited(found, f"{name}.dtype"), safe=found.sure)


def _limited(found: Overflow, dtype: str) -> list[Edit]:
    value, sign = found.value, "-" if found.number < 0 else ""
    if found.framework == "keras":
        cast = edits.caster(value)
        imports = cast.imports
        if _is_of_tensor(found):
            name = dtype_name(value, dtype)
            dtype, imports = name.text, (*imports, *name.edits)
        is_limit = abs(found.number) > _FLOAT32_LIMIT
        test = f"{dtype} != {cast.float32}" if is_limit else f"{dtype} == {cast.float16}"
        small = sign + ("3e4" if found.is_float else "30000")
        if found.is_tensor:
            clip = edits.spell(value, f"{cast.home}.{'maximum' if sign else 'minimum'}")
            small, imports = f"{clip.text}({text(value)}, {sign}3e4)", (*imports, *clip.edits)
        return [*_conditional(value, small, test), *imports]
    if may_be_traced(value) or (may_be_scripted(value) and not edits.available(value, "torch")):
        return _saturated(found, dtype.removesuffix(".dtype"))
    finfo, float16 = edits.spell(value, "torch.finfo"), edits.spell(value, "torch.float16")
    bound, side = ("max", "min") if sign else ("min", "max")
    plain = found.is_float and not may_be_scripted(value)
    if plain and not found.is_added and is_builtin(value, bound):
        limit = f"{finfo.text}({dtype}).{side}"
        if found.is_tensor:
            return [*edits.append(value, f".clamp({side}={limit})"), *finfo.edits]
        return [*edits.wrap(value, f"{bound}(", f", {limit})"), *finfo.edits]
    test = f"{dtype} == {float16.text}"
    small = sign + ("3e4" if found.is_added else "65504.0")
    if abs(found.number) > _FLOAT32_LIMIT:
        test = f"{dtype} in ({float16.text}, {edits.spell(value, 'torch.bfloat16').text})"
    if found.is_tensor:
        small = f"{text(value)}.clamp({side}={small})"
    return [*_conditional(value, small, test), *float16.edits]


def _is_of_tensor(found: Overflow) -> bool:
    """Whether the dtype is a tensor's, and not a name such as `self.compute_dtype`."""
    return not found.is_dtype or last_name(found.like) == "dtype"


def _saturated(found: Overflow, like: str) -> list[Edit]:
    """The constant as a tensor of the dtype of `like`, in which infinity becomes the limit."""
    value, is_tensor = found.value, found.is_tensor
    holder = parent(value)
    if isinstance(holder, ast.Call) and api(holder) in ("torch.tensor", "torch.as_tensor"):
        value, is_tensor = holder, True
    opener, closer = ("(", ")") if isinstance(value, ast.BinOp) else ("", "")
    cast = TORCH.text("", f"{like}.dtype") if is_tensor else ""
    limit = ("neginf=-3e4" if found.number < 0 else "posinf=3e4") if found.is_added else ""
    return edits.wrap(
        value, f"({like}.new_ones([]) * {opener}", f"{closer}){cast}.nan_to_num({limit})"
    )


def _conditional(value: ast.expr, small: str, test: str) -> list[Edit]:
    bare = isinstance(parent(value), ast.Call | ast.keyword | ast.Assign) or stands_alone(value)
    return edits.wrap(value, f"{'' if bare else '('}{small} if {test} else ", "" if bare else ")")


RULE = Rule(
    "mask-overflow",
    __doc__,
    check,
    starts_in=files_but_jax,
    crosses_files=True,
    severity="wrong-numbers",
)
