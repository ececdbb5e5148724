"""A finding names the precision at fault, and says whether it crashes or gives wrong numbers."""

import pytest
from support import migrate

SCORES = """
    import torch

    def attend(query, key, padding):
        scores = query @ key.T
        return {}.softmax(-1)
"""
EXPORT = """
    import torch

    def predict(model, x):
        with torch.autocast("cuda", dtype=torch.{}):
            return model(x).numpy()
"""
LOSS = """
    import tensorflow as tf

    def gap(y_true, y_pred):
        return tf.square(y_true - y_pred{})

    model.compile("sgd", {})
"""
GUARD = """
    import tensorflow as tf

    class Unit(tf.keras.layers.Layer):
        def call(self, x):
            return x / (x + 1e-8)
"""
FLOOR = "torch.finfo(torch.float32).min"


@pytest.mark.parametrize(
    ("code", "severity", "words"),
    [
        (SCORES.format(f"scores.masked_fill(padding, {FLOOR})"), "crash", "float16 or bfloat16"),
        (SCORES.format("scores.masked_fill(padding, -1e9)"), "crash", "fit float16, which"),
        (SCORES.format("torch.where(padding, -1e9, scores)"), "wrong-numbers", "infinite"),
        (EXPORT.format("bfloat16"), "crash", "NumPy raises on bfloat16."),
        (EXPORT.format("float16"), "wrong-numbers", "NumPy overflows in float16."),
        (LOSS.format("", "loss=gap"), "wrong-numbers", "range and digits"),
        (LOSS.format(" * tf.ones(3)", "loss=gap"), "crash", "makes it raise"),
        (LOSS.format("", "metrics=[gap]"), "crash", "makes it raise"),
        (GUARD, "wrong-numbers", "rounds to 0 in float16,"),
    ],
)
def test_message_and_severity(code, severity, words):
    (finding,) = migrate(code).findings
    assert finding.severity == severity
    assert words in finding.message
