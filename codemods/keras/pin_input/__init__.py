"""Pin the layers whose input half precision would spoil.

A layer rounds its input, and its statistics, to half before it computes. `Normalization` then
gives inf for amounts above 65504, and on Keras 3 its `adapt` raises for a Dataset. A layer that
multiplies its input by frequencies and takes sines gives noise, which no cast inside it can undo.
So does one that subtracts a large offset, as from a year, or that carries ids to an embedding.
With `dtype="float32"` such a layer gets its input as it was, and the layers after it stay half.

Before:
    from tensorflow import keras

    scaler = keras.layers.Normalization(mean=1.1e5, variance=2.7e9)

After:
    from tensorflow import keras

    scaler = keras.layers.Normalization(mean=1.1e5, variance=2.7e9, dtype="float32")

Declines:
    It leaves statistics that are written out and fit half, and layers that already have a dtype.
    It reports a layer that owns other layers, and one whose result meets a half tensor in raw
    arithmetic while a model is being built.
"""

from collections.abc import Iterator

from ampfix.analysis.frameworks.keras import models, pinning
from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.frameworks.keras.policy_code import policy_code
from ampfix.analysis.project import Project, cite, is_in_test
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief
from ampfix.analysis.tensors.keras import graph
from ampfix.codemods.keras.pin_input.sensitive import WORDS, SensitiveLayer, sensitive_layers
from ampfix.edits.pins import pin_layer
from ampfix.rule import Fix, Proposal, Rule


def _obstacle(project: Project, found: SensitiveLayer) -> str:
    if pinning.obstacle(found.producer):
        return "It cannot be pinned as it is: move that step into a float32 layer of its own."
    for at, other in pinning.layers_combined_with(models.applications(found.call), found.call):
        is_half = other.constructor is not found.call and not graph.is_pinned(other)
        # Inside a layer or a step, `layer-dtype` fixes the clash.
        if is_half and not project.once(policy_code).covers(at):
            return f"Its result meets a half tensor at {cite(at)}: cast that to float32, then pin."
    return ""


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for found in sensitive_layers(module):
        call, producer = found.call, found.producer
        if graph.is_pinned(producer) or is_in_test(call) or has_fixed_precision(call):
            continue
        obstacle = _obstacle(project, found)
        message = f"`{brief(call)}` rounds its input to half, and {found.reason}. {obstacle}"
        is_safe = not pinning.options_may_hold_dtype(producer)
        fix = None if obstacle else Fix.of(pin_layer(producer), safe=is_safe)
        yield Proposal(call, message.strip(), fix, [(found.shown_by, f"it {found.reason}")])


RULE = Rule(
    "pin-input", __doc__, check, triggers=WORDS, crosses_files=True, severity="wrong-numbers"
)
