"""A Keras layer or loss made of random steps, and a program that calls it under a policy."""

import math
import re
from dataclasses import replace
from functools import cache

from op_calls import call_text, callee_text

from fuzzing.drafts import Body, Draft, indented, is_repeatable, is_step, makes_data, records

IMPORTS = {
    "keras3": "import keras\nimport numpy as np\nimport tensorflow as tf",
    "tf_keras": "import numpy as np\nimport tensorflow as tf\nimport tf_keras as keras",
    **dict.fromkeys(("keras_torch", "keras_jax"), "import keras\nimport numpy as np"),
}
OWN_FUNCTIONS = {"keras3": ("keras.ops.", "keras.random."), "tf_keras": ("keras.backend.",)}
PORTABLE = {
    "constant": "keras.ops.convert_to_tensor",
    "range": "keras.ops.arange",
    "concat": "keras.ops.concatenate",
    "Variable": "keras.Variable",
    **{name: repr(name) for name in ("float32", "int32")},
}
"""What TensorFlow's names are in Keras 3, where `keras.ops` does not have the same."""


@cache
def _records(framework, test):
    own = OWN_FUNCTIONS.get(framework, OWN_FUNCTIONS["keras3"])
    found = records(*["tensorflow."] * (framework in OWN_FUNCTIONS), "keras.activations.", *own)
    return [op for op in found if test(op) and is_repeatable(op) and "cast" not in op.traits]


def _callee(op):
    return callee_text(op).replace("tf_keras.", "keras.")


class KerasBody(Body):
    """`setup` and `weights` are the statements of `__init__` and `build`, if it has a `self`."""

    def __init__(self, draft, framework, *values, has_self=False):
        super().__init__(draft, *values)
        self.framework, self.has_self = framework, has_self
        self.setup, self.weights = [], []

    def attribute(self, value, statements):
        name = f"self.{self.draft.name('part')}"
        statements.append(f"{name} = {value}")
        return name

    def data(self):
        draft = self.draft
        kinds = ["record", "record", "constant", "positions", "numpy", "like", "mask"]
        match draft.choose(*kinds, *["weight", "table", "variable"] * self.has_self):
            case "record":
                op = draft.record(_records(self.framework, makes_data))
                dtype = draft.choose(None, None, "'float32'", f"{self.last}.dtype")
                given = {parameter.name: dtype for parameter in op.having("dtype") if dtype}
                return call_text(op, given=given, callee=_callee(op))
            case "constant":
                return "tf.constant([[0.1, 0.2, 0.3, 0.4]] * 4)"
            case "positions":
                return self.as_float("tf.reshape(tf.range(300, 316), (4, 4))")
            case "numpy":
                return draft.choose("np.eye(4)", "np.eye(4, dtype='float32')")
            case "mask":
                return self.as_float(f"{self.last} > 0.5")
            case "weight":
                return self.attribute("self.add_weight(shape=(4, 4))", self.weights)
            case "table":
                return self.attribute("tf.eye(4) + 0.5", self.setup)
            case "variable":
                return self.attribute("tf.Variable(tf.ones((4, 4)), trainable=False)", self.setup)
        return f"tf.ones_like({self.last})"

    def indices(self, shape):
        return f"tf.ones({shape}, tf.int32)"

    def shaped(self, text, shape):
        if shape[-2:] == (4, 4):
            return text if len(shape) == 2 else f"tf.broadcast_to({text}, {shape})"
        if shape == (4,):
            return f"{text}[0]"
        size = math.prod(shape)
        return f"tf.reshape(tf.tile(tf.reshape({text}, [-1]), [{size}])[:{size}], {shape})"

    def as_float(self, text):
        dtypes = ("tf.float32", "keras.backend.floatx()", f"{self.last}.dtype")
        return f"tf.cast({text}, {self.draft.choose(*dtypes)})"

    def mean(self, text):
        return f"tf.reduce_mean({text})"

    def operation(self):
        op = self.draft.record(_records(self.framework, is_step))
        self.apply(op, callee=_callee(op))

    def idiom(self):
        """A step that is not a single call."""
        draft, x = self.draft, self.last
        kinds = ("mask", "widen", "guard", "update", "join", "angles")
        match draft.choose(*kinds, *["layer"] * self.has_self):
            case "mask":
                self.assign(f"tf.nn.softmax({x} + {self.as_float(f'{x} > 0.6')} * -1e9)")
            case "join":
                other = self.operand()
                joined = (
                    f"tf.concat([{x}, {other}], 0)[2:6]",
                    f"tf.where({x} > 0.5, {x}, {other})",
                )
                self.assign(draft.choose(*joined))
            case "angles":
                angles = self.store(f"{self.as_float('tf.range(300, 304)')} * 0.37")
                self.assign(f"{x} * tf.cos({angles})")
            case "widen":
                wide = self.store(f"tf.reduce_sum(tf.cast({x}, tf.float32), -1, keepdims=True)")
                self.assign(f"{x} / {draft.choose(wide, f'tf.cast({wide}, {x}.dtype)')}")
            case "guard":
                self.assign(f"{x} / (tf.reduce_sum(tf.abs({x}), -1, keepdims=True) + 1e-8)")
            case "update":
                total = self.store(self.operand())
                self.lines += ["for _ in range(2):", f"    {total} += {x}"]
                self.values.append(total)
            case "layer":
                layer = draft.choose(
                    "Dense(4)", "LayerNormalization()", "Dense(4, dtype='float32')"
                )
                self.assign(f"{self.attribute(f'keras.layers.{layer}', self.setup)}({x})")

    def steps(self):
        for _ in range(self.draft.choose(1, 1, 2, 3)):
            self.draft.choose(self.operation, self.operation, self.arithmetic, self.idiom)()
        return self.lines


def _method(signature, lines):
    return indented([f"def {signature}:", indented(lines)])


def _block(draft, framework):
    """An expression for a layer of the program's own."""
    form = draft.choose("layer", "layer", "layer", "subclass", "lambda")
    body = KerasBody(draft, framework, "x", has_self=form != "lambda")
    lines = [*body.steps(), f"return {body.last}"]
    if form == "lambda":
        draft.define(f"def transform(x):\n{indented(lines)}")
        draft.define("def block():\n    return keras.layers.Lambda(transform, output_shape=(4,))")
        return "block()"
    methods = [_method("__init__(self, **kwargs)", ["super().__init__(**kwargs)", *body.setup])]
    if body.weights:
        methods.append(_method("build(self, shape)", body.weights))
    methods.append(_method("call(self, x)", lines))
    draft.define("class Block(keras.layers.Layer):\n" + "\n\n".join(methods))
    if form == "layer":
        return "Block()"
    body = KerasBody(draft, framework, "x")
    body.lines.append("base1 = super().call(x)")
    body.values.append("base1")
    body.arithmetic()
    call = _method("call(self, x)", [*body.lines, f"return {body.last}"])
    draft.define(f"class Derived(Block):\n{call}")
    return "Derived()"


def _loss(draft, framework):
    """An expression for a loss of the program's own."""
    body = KerasBody(draft, framework, "y_true", "y_pred")
    lines = [*body.steps(), f"return tf.reduce_mean(tf.square({body.last} - y_true))"]
    match draft.choose("function", "closure", "class"):
        case "function":
            draft.define(f"def distance(y_true, y_pred):\n{indented(lines)}")
            return "distance"
        case "closure":
            inner = _method("loss(y_true, y_pred)", lines)
            draft.define(f"def make_loss():\n{inner}\n\n    return loss")
            return "make_loss()"
    call = _method("call(self, y_true, y_pred)", lines)
    draft.define(f"class Distance(keras.losses.Loss):\n{call}")
    return "Distance()"


def _model(draft, layers):
    """The statements that make `model` of `layers`."""
    match draft.choose("sequential", "functional", "subclass", "subclass"):
        case "sequential":
            return [f"model = keras.Sequential([{', '.join(layers)}])"]
        case "functional":
            calls = [f"hidden = {layer}(hidden)" for layer in layers]
            start = "hidden = inputs = keras.Input((4,), batch_size=4)"
            return [start, *calls, "model = keras.Model(inputs, hidden)"]
    setup = [f"self.layer{number} = {layer}" for number, layer in enumerate(layers)]
    calls = [f"x = self.layer{number}(x)" for number in range(len(layers))]
    methods = (
        _method("__init__(self)", ["super().__init__()", *setup]),
        _method("call(self, x)", [*calls, "return x"]),
    )
    draft.define("class Net(keras.Model):\n" + "\n\n".join(methods), "main")
    return ["model = Net()"]


def generate(seed, framework):
    program = _generate(seed, framework)
    if framework in OWN_FUNCTIONS:
        return program

    def portable(name):
        return PORTABLE.get(name[1], f"keras.ops.{name[1]}")

    names = re.compile(r"\btf\.(?:nn\.|reduce_)?(\w+)")
    return replace(program, files={p: names.sub(portable, t) for p, t in program.files.items()})


def _generate(seed, framework):
    draft = Draft(f"{framework} {seed}", IMPORTS[framework])
    policy = f"keras.mixed_precision.set_global_policy('mixed_{draft.half}')"
    mixed = ["if precision == 'mixed':", f"    {policy}"]
    double = "keras.backend.set_floatx('float64')"
    run = {
        "application": mixed,
        "float64": [double],
        "library": [*mixed, "if precision == 'float64':", f"    {double}"],
    }[draft.kind]
    dense = "keras.layers.Dense(4, activation='hard_sigmoid', use_bias=False)"
    has_loss = draft.chance(0.3)
    layers = (
        [dense] if has_loss else [dense, _block(draft, framework), *[dense] * draft.chance(0.6)]
    )
    run += _model(draft, layers)
    dtype = {"application": "'float32'", "float64": "'float64'"}.get(draft.kind)
    run.append(f"x = tf.constant(np.random.rand(4, 4), {dtype or 'keras.backend.floatx()'})")
    if not has_loss:
        return draft.finish([*run, "return model(x)"])
    loss = _loss(draft, framework)
    if draft.kind == "library" or draft.chance(0.5):
        run += [f"model.compile('sgd', {loss})", "return model.compute_loss(x, x * x, model(x))"]
    else:
        run += [f"loss = {loss}", "return loss(x * x, model(x))"]
    return draft.finish(run)
