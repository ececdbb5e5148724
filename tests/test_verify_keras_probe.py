"""The probe on Keras 3 and tf_keras. Importing TensorFlow is slow, so one program does it all."""

from dataclasses import replace

import pytest
from verify_support import line_of, need, printed, shadowed, verifier, write

from ampfix.verify import comparison

pytestmark = pytest.mark.frameworks

STEPS = 3
PROGRAM = """
    import atexit, json
    import keras as keras3, numpy as np, tensorflow as tf, tf_keras

    x = np.random.rand(24, 4).astype("float32")
    y = x.sum(1, keepdims=True) / 8
    batches = list(zip(np.split(x, 3), np.split(y, 3)))

    def body(keras):
        layers = keras.layers
        return keras.Sequential([
            keras.Input((4,)),
            layers.Dense(8, name="hidden"),
            layers.Dropout(0.5, name="dropout"),
            layers.Dense(1, dtype="float32", name="head"),
        ], name=keras.__name__)

    def adam(keras, scale=8.0):
        optimizer = keras.optimizers.Adam(0.05)
        return keras.mixed_precision.LossScaleOptimizer(optimizer, initial_scale=scale)

    def learn(model, optimizer, x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
            scaled = (getattr(optimizer, "scale_loss", None) or optimizer.get_scaled_loss)(loss)
        grads = tape.gradient(scaled, model.trainable_weights)
        if hasattr(optimizer, "get_unscaled_gradients"):
            grads = optimizer.get_unscaled_gradients(grads)
        optimizer.apply_gradients(zip(grads, model.trainable_weights))
        return loss

    def fit(keras, model=None):
        model = model or body(keras)
        model.compile(adam(keras), "mse", jit_compile=True)
        data = tf.data.Dataset.from_tensors((x, y))
        losses = []
        log = keras.callbacks.LambdaCallback()
        log.on_train_batch_end = lambda _, logs: losses.append(logs["loss"])
        model.fit(data, epochs=3, verbose=0, callbacks=[log])
        return losses

    def train_on_batch(keras):
        model = body(keras)
        model.compile(adam(keras), "mse")
        return [model.train_on_batch(*batch) for batch in batches]

    def train_step(keras):
        class Custom(keras.Model):
            def train_step(self, batch):
                return {"loss": learn(self, self.optimizer, *batch)}

        model = body(keras)
        return fit(keras, Custom(model.inputs[0], model.outputs[0]))

    def eager_tape(keras):
        model, optimizer = body(keras), adam(keras)
        return [learn(model, optimizer, *batch) for batch in batches]

    def graph_tape(keras):
        model, optimizer, step = body(keras), adam(keras), tf.function(learn)
        losses = [step(model, optimizer, *batch) for batch in batches]
        tf.saved_model.save(model, f"saved/{keras.__name__}")
        return losses

    def graph_loop(keras):
        model, optimizer = body(keras), adam(keras)

        @tf.function
        def epoch(data):
            losses = tf.TensorArray(tf.float32, 3)
            for step, batch in data.enumerate():
                losses = losses.write(tf.cast(step, tf.int32), learn(model, optimizer, *batch))
            return losses.stack()

        return epoch(tf.data.Dataset.from_tensor_slices((x, y)).batch(8))

    def overflowing(keras):
        model, optimizer, step = body(keras), adam(keras, 2.0**21), tf.function(learn)
        for batch in batches * 4:
            step(model, optimizer, *batch)

    losses = {}
    for keras in (keras3, tf_keras):
        keras.mixed_precision.set_global_policy("mixed_float16")
        for way in (fit, train_on_batch, train_step, eager_tape, graph_tape, graph_loop):
            losses[f"{keras.__name__} {way.__name__}"] = [float(loss) for loss in way(keras)]
    for keras in (keras3, tf_keras):
        overflowing(keras)
    saved = [open(f"saved/{name}/saved_model.pb", "rb").read() for name in ("keras", "tf_keras")]
    atexit.register(print, "losses", json.dumps(losses))
    atexit.register(print, "clean", json.dumps([b"PyFunc" not in graph for graph in saved]))

    class Square(keras3.layers.Layer):
        def call(self, x):
            return (x * 1000) ** 2

    blowing = keras3.Sequential([Square(name="square"), keras3.layers.Dense(1)], name="blowing")
    blowing.predict(x, verbose=0)

    @tf.function
    def clash(x):
        return x + tf.cast(x, tf.float16)  # the clash

    clash(x)
"""
WAYS = [
    f"{keras} {way}"
    for keras in ("keras", "tf_keras")
    for way in ("fit", "train_on_batch", "train_step", "eager_tape", "graph_tape", "graph_loop")
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    need("tensorflow", "keras", "tf_keras")
    folder = tmp_path_factory.mktemp("keras")
    write(folder, {"train.py": PROGRAM})
    with verifier(folder, "train.py", precision="float16", steps=1000) as opened:
        reference = opened.reference({})
        assert not reference.is_broken, reference.run.printed
        mixed = replace(opened.run({}, reference, "mixed"), shadows=shadowed(opened).shadows)
    assert [path.name for path in folder.iterdir()] == ["train.py"]
    return reference.run, mixed


@pytest.fixture
def run(runs):
    return runs[1]


@pytest.mark.parametrize("way", WAYS)
def test_the_losses_are_the_programs_own_unscaled_ones(run, way):
    start = WAYS.index(way) * STEPS
    own = printed(run, "losses")[way]
    assert run.losses[start : start + STEPS] == pytest.approx(own, rel=1e-4)


@pytest.mark.parametrize("keras", ["keras", "tf_keras"])
def test_layers_have_their_dtypes_and_lines(run, keras):
    hidden, head = run.layer(f"{keras}/hidden"), run.layer(f"{keras}/head")
    assert (hidden.outputs, hidden.place.line) == (("float16",), line_of(PROGRAM, '"hidden"'))
    assert (head.inputs, head.outputs) == (("float16",), ("float32",))


@pytest.mark.parametrize("keras", ["keras", "tf_keras"])
def test_a_layer_and_its_shadow_drop_the_same_units(run, keras):
    errors = comparison.layer_errors(run, added_only=False)
    assert all(0 < errors[f"{keras}/{name}"] < 0.002 for name in ("hidden", "dropout"))


def test_an_exported_model_holds_no_call_to_the_probe(run):
    assert printed(run, "clean") == [True, True]


def test_the_first_layer_to_overflow_in_a_graph_is_named(run):
    first = run.non_finite[0]
    assert (first.name, first.place.line) == ("blowing/square", line_of(PROGRAM, "blowing ="))


def test_an_error_in_converted_code_is_placed_on_the_users_line(run):
    assert run.crash.place.line == line_of(PROGRAM, "the clash")
    assert run.crash.summary.startswith("TypeError: Input 'y' of 'AddV2'")


def test_every_kind_of_loop_is_compared_also_after_skipped_steps(runs):
    baseline, run = runs
    steady = len(WAYS) * STEPS
    assert {steady + 1, steady + 13} <= set(run.skipped)
    assert (len(run.steps), len(baseline.steps)) == (steady + 24, steady + 24)
    assert (run.half, baseline.half, baseline.skipped) == (("float16",), (), ())
    assert 0 < comparison.loss_error(run).error < 0.01
    errors = comparison.gradient_errors(run).values()
    assert len(errors) == len(WAYS) + 2
    assert all(0 < each.total < 0.02 for each in errors)
