"""Cast what autocast has made half before it is written into a float32 tensor.

`buffer[mask] = value`, `index_add_`, `scatter_` and their like raise unless both sides have one
dtype, and autocast does not reconcile them. A buffer made with `torch.zeros`, or like the input,
stays float32 while the layer that fills it gives half. The value is cast to the buffer's dtype,
which does nothing with autocast off. Where float32 values are summed into half zeros, it is the
zeros that are made float32. Every `nn.Module` is checked as if it ran under autocast.

Before:
    import torch

    def route(expert, x, chosen):
        out = torch.zeros_like(x)
        with torch.autocast("cuda"):
            out[chosen] = expert(x[chosen])
        return out

After:
    import torch

    def route(expert, x, chosen):
        out = torch.zeros_like(x)
        with torch.autocast("cuda"):
            out[chosen] = expert(x[chosen]).to(out.dtype)
        return out

Declines:
    It leaves writes through integers and slices, and `+=`, which convert by themselves; values that
    follow another tensor's dtype already; integer buffers; and code that neither autocast nor a
    forward pass reaches. It reports a write into a buffer that has no name and cannot be given one.
"""

from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.torch.autocast import module_files
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, is_simple, text
from ampfix.codemods.torch.index_put_dtype.stores import half_accumulator, mixed_stores
from ampfix.edits.casts import recast
from ampfix.edits.temporaries import can_extract, extract_variable
from ampfix.rule import Fix, Proposal, Rule


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for store in mixed_stores(module):
        buffer = store.buffer
        half, other = (store.value, buffer) if store.value_is_half else (buffer, store.value)
        message = (
            f"Autocast makes `{brief(half)}` half but not `{brief(other)}`, and this write needs"
            " one dtype."
        )
        fix, sure = None, store.half.sure
        if zeros := half_accumulator(store):
            float32 = edits.spell(zeros, "torch.float32")
            fix = Fix.of(edits.set_keyword(zeros, "dtype", float32.text), float32.edits, safe=sure)
        elif is_simple(buffer):
            fix = Fix.of(recast(store.value, f"{text(buffer)}.dtype"), safe=sure)
        elif store.is_call and can_extract(buffer):
            name = edits.fresh_name(buffer, "destination")
            fix = Fix.of(
                extract_variable(buffer, name), recast(store.value, f"{name}.dtype"), safe=sure
            )
        else:
            message += " Cast the value to the buffer's dtype, or make the buffer in the value's."
        yield Proposal(store.node, message, fix, store.half.evidence)


RULE = Rule("index-put-dtype", __doc__, check, starts_in=module_files, severity="crash")
