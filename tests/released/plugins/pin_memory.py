"""Load batches into pinned memory.

A batch in pinned memory reaches the GPU sooner. This is an ampfix rule as a plug-in: run it with
`ampfix diff --plugin pin_memory.py`.

Before:
    from torch.utils.data import DataLoader

    loader = DataLoader(dataset, batch_size=32)

After:
    from torch.utils.data import DataLoader

    loader = DataLoader(dataset, batch_size=32, pin_memory=True)

Declines:
    It leaves a loader that sets `pin_memory`, or may do so through `**options`.
"""

from ampfix import edits
from ampfix.analysis.calls import library_calls
from ampfix.analysis.nodes import argument
from ampfix.rule import Fix, Proposal, Rule


def check(project, module):
    for call, _ in library_calls(module, "torch.utils.data.DataLoader"):
        may_set_it = any(keyword.arg is None for keyword in call.keywords)
        if not may_set_it and argument(call, 7, "pin_memory") is None:
            fix = Fix.of(edits.set_keyword(call, "pin_memory", "True"))
            yield Proposal(call, "This loader's batches are not pinned.", fix)


RULE = Rule("pin-memory", __doc__, check, triggers=["DataLoader"])
