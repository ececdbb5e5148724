"""What `ampfix repair` does to Keras programs, on the real frameworks."""

import pytest
from test_repair_end_to_end import repair
from verify_support import need, write

pytestmark = pytest.mark.frameworks

ON_TORCH = """
    import os

    os.environ["KERAS_BACKEND"] = "torch"
    import keras
    import numpy as np

    keras.mixed_precision.set_global_policy("mixed_float16")


    class Regressor(keras.Model):
        def train_step(self, data):
            self.zero_grad()
            loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
            loss.backward()
            grads = [weight.value.grad for weight in self.trainable_weights]
            self.optimizer.apply(grads, self.trainable_weights)
            return {"loss": loss}


    inputs = keras.Input((8,))
    model = Regressor(inputs, keras.layers.Dense(1)(inputs))
    model.compile("sgd", "mse")
    model.fit(np.random.rand(64, 8), np.random.rand(64, 1), batch_size=8, verbose=0)
"""


def test_a_step_on_torch_is_scaled_and_a_lone_layer_stays_in_half(tmp_path):
    need("keras", "torch")
    write(tmp_path, {"train.py": ON_TORCH})
    report = repair(tmp_path, "--dry-run", "--enable", "float16", "--select", "pin-output")
    assert [line for line in report["patch"].splitlines() if line.startswith("+ ")] == [
        "+        self.optimizer.scale_loss(loss).backward()"
    ]
    assert 'dtype="float32"' not in report["patch"]


TWO_MODELS = """
    import os

    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    body = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8)])
    head = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1, dtype="float32")])
    weights, optimizer = body.trainable_weights + head.trainable_weights, keras.optimizers.SGD()
    for _ in range(3):
        head(body(keras.ops.ones((4, 8))), training=True).square().mean().backward()
        optimizer.apply([weight.value.grad for weight in weights], weights)
"""


def test_a_model_that_is_trained_without_the_training_flag_counts_as_work(tmp_path):
    need("keras", "torch")
    write(tmp_path, {"train.py": TWO_MODELS})
    report = repair(tmp_path, "--dry-run", "--select", "kernel-dispatch")
    assert report["gain"]["half_share"] == pytest.approx(64 / 72)


HANDED_TAPE = """
    import keras
    import numpy as np
    import tensorflow as tf

    keras.mixed_precision.set_global_policy("mixed_float16")


    class Classifier(keras.Model):
        def __init__(self):
            super().__init__()
            self.head = keras.layers.Dense(4)

        def call(self, x):
            return self.head(x)

        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
            self.update(tape, loss)
            return {"loss": loss}

        def update(self, tape, loss):
            grads, _ = tf.clip_by_global_norm(tape.gradient(loss, self.trainable_weights), 0.5)
            self.optimizer.apply(grads, self.trainable_weights)


    model, x, y = Classifier(), np.random.rand(64, 8), np.arange(64) % 4
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", loss)
    model.fit(x, y, batch_size=8, verbose=0)
    model.compile(loss=loss, metrics=[keras.metrics.SparseTopKCategoricalAccuracy(2)])
    model.evaluate(x, y, verbose=0)
"""


def test_a_handed_tape_is_scaled_with_its_clip_and_a_metric_gets_float32(tmp_path):
    need("keras", "tensorflow")
    write(tmp_path, {"train.py": HANDED_TAPE})
    report = repair(tmp_path, "--dry-run", "--enable", "float16", "--select", "kernel-dispatch")
    for edit in (
        "return tf.cast(self.head(x), tf.float32)",
        "output_gradients=self.optimizer.scale_loss(tf.ones_like(loss))",
        "self.optimizer.scale_loss(0.5)",
    ):
        assert edit in report["patch"]
    assert report["gain"]["half_share"] == 1


RESCALED = """
    import keras
    import numpy as np
    from keras import ops


    class Bounded(keras.Layer):
        def build(self, shape):
            self.kernel = self.add_weight(shape=(shape[-1], 8))

        def call(self, x):
            self.kernel.assign(self.kernel * 0.9999)
            return ops.matmul(x, self.kernel)


    model = keras.Sequential([keras.Input((8,)), Bounded(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(np.random.rand(64, 8), np.random.rand(64, 1), batch_size=8, verbose=0)
"""


def test_a_kernel_that_is_written_back_stays_float32_and_its_layer_stays_in_half(tmp_path):
    need("keras", "tensorflow")
    write(tmp_path, {"train.py": RESCALED})
    report = repair(tmp_path, "--dry-run")
    assert "self.add_weight(shape=(shape[-1], 8), autocast=False)" in report["patch"]
    assert report["gain"]["half_share"] > 0.8
