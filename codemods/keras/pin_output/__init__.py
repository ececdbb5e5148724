"""Pin the layers that give a model's outputs to float32.

Under a mixed policy every layer computes in half precision, the last one too. Half outputs
overflow above 65504 (float16) or keep only two or three digits (bfloat16), and the loss inherits
that. `dtype="float32"` on the output layers keeps predictions and losses accurate while the hidden
layers stay fast. It changes nothing in a float32 run, and saved weights still load. A custom
layer that only lacks `**kwargs` gets them. Where a model's `call` also uses the layer as a hidden
one, runs hidden layers that the same line has built, or ties its result to another layer's weights,
the result is cast instead.

Before:
    from tensorflow import keras

    model = keras.Sequential([
        keras.layers.Dense(64, activation="relu"),
        keras.layers.Dense(10, activation="softmax"),
    ])

After:
    from tensorflow import keras

    model = keras.Sequential([
        keras.layers.Dense(64, activation="relu"),
        keras.layers.Dense(10, activation="softmax", dtype="float32"),
    ])

Declines:
    It leaves inner blocks, backbones, layers that already have a dtype, and programs that are
    float64, wholly half or written for Keras 1. It reports a constructor that also builds hidden
    layers of a functional or sequential model, a result that meets a half tensor in raw arithmetic,
    a custom layer that drops its dtype or owns layers, a recurrent layer with an initial state, a
    `Pipeline`, and a `keras.applications` model.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief
from ampfix.codemods.keras.pin_output.pins import Pin, plan_pins
from ampfix.edits.pins import pin_layer
from ampfix.rule import Fix, Proposal, Rule


def _files(project: Project) -> list[str]:
    plan = project.once(plan_pins)
    return sorted({*plan.pins, *plan.errors})


def _fix(group: list[Pin]) -> Fix:
    pins = (pin_layer(pin.producer) for pin in group if not pin.casts)
    casts = (edits.caster(node).around(node) for pin in group for node in pin.casts)
    return Fix.of(*pins, *casts, safe=not any(pin.doubt for pin in group))


def check(project: Project, module: Module) -> Iterator[Proposal]:
    plan = project.once(plan_pins)
    if error := plan.errors.get(module.path):
        raise error
    for pin in plan.pins[module.path]:
        if pin.obstacle and not pin.report_obstacle:
            continue
        role = "gives an output of" if pin.needed else "computes the values returned by"
        message = (
            f"`{brief(pin.constructor)}` {role} the model at {cite(pin.model)} in half precision."
        )
        if pin.casts and not pin.obstacle:
            message += " The model needs the layer in half too, so its result is cast."
        evidence: list[tuple[ast.AST, str]] = [(pin.model, f"`{brief(pin.model)}` makes the model")]
        evidence += ((at, "its result meets a half tensor") for at in pin.clashes[:3])
        if pin.obstacle:
            note, fix = f"It cannot be pinned, as {pin.obstacle}.", None
        else:
            note, fix = pin.doubt, _fix(pin.group)
        yield Proposal(pin.constructor, f"{message} {note}".strip(), fix, evidence)


RULE = Rule("pin-output", __doc__, check, starts_in=_files, crosses_files=True)
