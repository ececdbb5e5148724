"""Cast NumPy data to float32 where it enters torch.

NumPy, pandas and scikit-learn make float64 by default, and torch keeps it. Autocast never touches
float64, so such a tensor either raises in the first float32 layer or drags everything after it
into double precision. The value is followed to its consumers: only data that a layer or a loss
needs as float32, or that is provably float64 with nothing against a cast, is narrowed. Data that is
subtracted, compared or counted, or that goes back to NumPy or Python, may hold times or ids, so it
is cast where it meets the model.

Before:
    import numpy as np
    import torch

    model = torch.nn.Linear(4, 3)
    features = torch.from_numpy(np.random.rand(8, 4))
    classes = torch.from_numpy(np.random.randint(3, size=8))
    loss = torch.nn.functional.cross_entropy(model(features), classes)

After:
    import numpy as np
    import torch

    model = torch.nn.Linear(4, 3)
    features = torch.from_numpy(np.random.rand(8, 4)).float()
    classes = torch.from_numpy(np.random.randint(3, size=8))
    loss = torch.nn.functional.cross_entropy(model(features), classes)

Declines:
    It never casts class indices, ids, masks, complex data, memory that is written through both the
    array and the tensor, data that is cast later, or anything in a float64 program. It reports
    bytes, epoch times and explicit integer dtypes that go straight into a layer. Data of unknown
    dtype is left when nothing shows that it holds floats, when the author chooses its dtype, and
    when it becomes an `nn.Parameter`. In a layer that may be given float64, it follows the dtype of
    the input or the weights, or is reported.
"""

from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.library.torch import CONVERSIONS
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.codemods.torch.from_numpy.conversions import (
    conversions,
    mapped_conversions,
    passed_conversions,
)
from ampfix.edits.casts import TORCH
from ampfix.edits.narrowing import proposal
from ampfix.rule import Proposal, Rule


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for call, takes_dtype, decision in conversions(module):
        like = decision.dtype
        if not takes_dtype:
            cast = TORCH.around(call, like)
        elif like:
            cast = edits.set_keyword(call, "dtype", like)
        else:
            # `tensor(a, requires_grad=True).float()` would no longer be a leaf.
            float32 = edits.spell(call, "torch.float32")
            cast = [*edits.set_keyword(call, "dtype", float32.text), *float32.edits]
        yield proposal(call, decision, cast)
    for call, decision in passed_conversions(module):
        yield proposal(call, decision, TORCH.around(call, decision.dtype))
    for call, decision in mapped_conversions(module):
        yield proposal(call, decision, [])


RULE = Rule(
    "from-numpy",
    __doc__,
    check,
    triggers=[name.removeprefix("torch.") for name in CONVERSIONS],
    crosses_files=True,
    severity="crash",
)
