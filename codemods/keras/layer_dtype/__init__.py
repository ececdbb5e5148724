"""Give the tensors inside a layer, or a training step, one dtype.

Under a mixed policy a layer's inputs and weights are half, but noise, masks, stored tables and
casts to `float32` or `floatx()` stay float32, and TensorFlow raises when the two meet. Inside a
layer the float32 side now follows the tensor that it meets. Where it needs its range (positions,
angles, counts, large constants, what a loop carries, a deliberate upcast), and outside layers, the
half side is cast up instead, before any sum. So it is where a constant goes on to a subtraction,
round a loop, or into code that cannot be seen, and where the operation has no half kernel. Metrics
and comparisons are covered too. In a float32 run, and in a layer that is pinned to float32 or
float64, the edits do nothing.

Before:
    import tensorflow as tf

    class Jitter(tf.keras.layers.Layer):
        def call(self, x):
            return x + tf.random.normal(tf.shape(x))

After:
    import tensorflow as tf

    class Jitter(tf.keras.layers.Layer):
        def call(self, x):
            return x + tf.random.normal(tf.shape(x), dtype=x.dtype)

Declines:
    It leaves Python numbers, NumPy arrays, `add_weight` variables, `keras.ops` functions (which
    promote), code that casts up and back, layers with a dtype of their own, and programs that are
    float64 or wholly half. It never builds positions in half. It reports a helper whose callers
    would need different casts, and a constant that a recurrent cell carries in its state.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, is_store, position, statement_of, text
from ampfix.analysis.tensors.keras.operations import dtype_argument
from ampfix.codemods.keras.layer_dtype.clash_fixes import ClashFix, clash_fixes, code_by_file
from ampfix.edits.nesting import nested
from ampfix.rule import Fix, Proposal, Rule
from ampfix.sources.source import Edit


def _files(project: Project) -> list[str]:
    return sorted(project.once(code_by_file))


def _retyped(call: ast.Call, dtype: str) -> list[Edit]:
    existing = dtype_argument(call)
    return edits.replace(existing, dtype) if existing else edits.set_keyword(call, "dtype", dtype)


def _fix(group: list[ClashFix]) -> Fix:
    cast = edits.caster(group[0].at)
    to_cast = edits.spell(group[0].at, "tensorflow.cast")
    recast = [call for part in group for call in part.recast]
    before, wraps = [], []
    for part in sorted(group, key=lambda part: len(text(part.at))):
        for operand in part.wrap:
            if is_store(operand):
                before.append(f"{text(operand)} = {cast.text(text(operand), part.dtype)}")
            else:
                around = f"{cast.function}(", f", {part.dtype or cast.float32})"
                wraps.append(edits.wrap(operand, *around))
    return Fix.of(
        *(_retyped(call, part.dtype or cast.float32) for part in group for call in part.retype),
        edits.insert_before(statement_of(group[0].at), before) if before else (),
        *(edits.replace(call.func, to_cast.text) for call in recast),
        to_cast.edits if recast else (),
        nested([wrap for n, wrap in enumerate(wraps) if wrap not in wraps[:n]]),
        cast.imports if before or wraps or any(r.retype and not r.dtype for r in group) else (),
        safe=not any(part.may_overflow for part in group),
    )


def _proposal(at: ast.AST, group: list[ClashFix], fix: Fix | None) -> Proposal:
    half, float32 = group[0].clash.half, group[0].clash.float32
    message = (
        f"float32 from `{brief(float32)}` ({cite(float32)}) meets a half tensor from "
        f"`{brief(half)}` ({cite(half)}), which raises under a mixed policy."
    )
    if fix is None:
        default = "No one cast suits every call: pass the arguments in one dtype."
        message += f" {group[0].clash.obstacle or default}"
    elif fix.level == "unsafe":
        message += " The half side is a sum, which may overflow before this cast."
    evidence = [(part.clash.float32, "this is float32 under any policy") for part in group]
    evidence += ((part.clash.half, "this follows the policy") for part in group)
    return Proposal(at, message, fix, evidence)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    by_statement = defaultdict(list)
    for part in clash_fixes(module):
        if part.wrap or part.retype or part.recast:
            by_statement[statement_of(part.at)].append(part)
        else:
            yield _proposal(part.at, [part], None)
    for group in by_statement.values():
        edited = (node for r in group for node in (*r.retype, *r.wrap, *r.recast))
        yield _proposal(min(edited, key=position), group, _fix(group))


RULE = Rule("layer-dtype", __doc__, check, starts_in=_files, crosses_files=True, severity="crash")
