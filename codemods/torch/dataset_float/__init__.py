"""Return float32 from Datasets.

The default collate keeps a NumPy array's dtype and turns a Python float into float64, so a batch
reaches the model in double precision. Only the float fields of an item are converted, in the
`return` and so after any transform, with a call that takes arrays, numbers and tensors alike. A
field that other code handles as a NumPy array stays one, and gets `astype`.

Before:
    import numpy as np
    import torch

    class Readings(torch.utils.data.Dataset):
        def __init__(self):
            self.values = np.random.rand(64, 5)
            self.classes = np.random.randint(2, size=64)

        def __getitem__(self, index):
            return self.values[index], self.classes[index]

After:
    import numpy as np
    import torch

    class Readings(torch.utils.data.Dataset):
        def __init__(self):
            self.values = np.random.rand(64, 5)
            self.classes = np.random.randint(2, size=64)

        def __getitem__(self, index):
            return torch.as_tensor(self.values[index], dtype=torch.float32), self.classes[index]

Declines:
    Everything that holds `from-numpy` back holds this rule back too. It also leaves a Dataset that
    is batched by a custom `collate_fn`.
"""

from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.codemods.torch.dataset_float.batches import dataset_fields
from ampfix.codemods.torch.dataset_float.datasets import is_flipped
from ampfix.edits.narrowing import proposal
from ampfix.rule import Proposal, Rule


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for field, stays_array, decision in dataset_fields(module):
        if stays_array:
            narrowed = edits.append(field.node, f".astype({edits.quoted(field.node, 'float32')})")
            yield proposal(field.node, decision, narrowed)
            continue
        convert = edits.spell(field.node, "torch.as_tensor")
        float32 = edits.spell(field.node, "torch.float32")
        # torch refuses a view with negative strides.
        copy = ".copy()" if is_flipped(field) else ""
        cast = edits.wrap(field.node, f"{convert.text}(", f"{copy}, dtype={float32.text})")
        yield proposal(field.node, decision, [*cast, *convert.edits, *float32.edits])


RULE = Rule("dataset-float", __doc__, check, triggers=("__getitem__", "__iter__"), severity="crash")
