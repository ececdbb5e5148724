"""One run names every fault, where it is rounded and where it grows, and no healthy code."""

import pytest
from verify_support import line_of, need, shadowed, verifier, write

from ampfix.verify import comparison, symptoms
from ampfix.verify.causes import causes

pytestmark = pytest.mark.frameworks

TORCH = """
    import torch
    from torch import nn

    class Waves(nn.Module):
        def forward(self, x):
            where = torch.arange(3000, 3016).to(x.dtype)  # waves rounded
            return x + where.float().sin().to(x.dtype)  # waves grow

    class Spread(nn.Module):
        def forward(self, x):
            shifted = x + 300  # spread rounded
            return shifted - shifted.mean(-1, keepdim=True)  # spread grows

    class Literal(nn.Module):
        def forward(self, x):
            where = torch.tensor([1001.0 + n for n in range(16)], dtype=x.dtype)  # literal rounded
            return x * where.cos()  # literal grows

    class Cached(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None:
                angles = torch.arange(2000.0, 2016)[:, None] @ torch.ones(1, 1)  # cache rounded
                self.table = angles.sin().T  # cache grows
            return self.table

    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("slow", torch.ones(16))
            self.register_buffer("sound", torch.ones(16))

        def forward(self, x):
            mean = x.detach().mean(0)
            self.slow.copy_(0.9999 * self.slow.to(x.dtype) + 0.0001 * mean)  # state
            self.sound.mul_(0.9999).add_(0.0001 * mean)
            return x - self.sound.to(x.dtype)

    class Healthy(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv1d(1, 4, 3, padding=1), nn.BatchNorm1d(4)
            self.back = nn.utils.spectral_norm(nn.Linear(32, 16))

        def forward(self, x):
            h = nn.functional.max_pool1d(self.norm(self.conv(x[:, None])).relu(), 2)
            h = nn.functional.dropout(h, 0.3).flatten(1)
            h = h.masked_fill(h < -1, float("-inf")).softmax(-1) * 32 + torch.randn_like(h)
            return self.back(h + (h * 2).round() + (h > 1))

    first, cached = nn.Linear(16, 16), Cached()
    model = nn.Sequential(first, Waves(), Spread(), Literal(), Average(), Healthy())
    optimizers = [torch.optim.SGD(part.parameters(), lr=0.001) for part in (first, model[5])]
    for _ in range(4):
        with torch.autocast("cpu", torch.bfloat16):
            loss = (model(torch.randn(32, 16)) + cached(None)).square().mean()
        model.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        scores = first(torch.randn(64, 16))
        kept = torch.einsum("ab,cb->ac", scores.float(), scores.float())
        assert kept.dtype == torch.bfloat16
        scores.argsort(), scores.topk(3), (scores * 255).long()
        print((scores - scores.mean()).mean().item())
        print((1 - scores.float().softmax(-1).sum(-1)).abs().max().item())
        x = torch.randn(32, 16)
        print((first(x) - torch.cat([first(row[None]) for row in x])[:, :16]).abs().max().item())
        ties = (scores + 9).sigmoid()  # ties rounded
        ties.argmax(1)  # ties grow
        codes = (scores * 2).round() + 1001  # codes rounded
        codes.long()  # codes grow
        kelvin = (scores / 4 + 290).float().numpy()  # kelvin
        ids = torch.arange(5000, 5064).to(scores.dtype)
        torch.stack([ids, scores[:, 0]]).tolist()  # ids
        large = torch.ones(4000, dtype=torch.float16).index_fill(0, torch.arange(9), 400)
        (large * large).clamp(max=65504).tolist()  # clamp
        total = scores.new_zeros(())
        for _ in range(600):
            total += 1  # total
    print(total.item())
"""
FAULTS = ["waves", "spread", "literal", "cache", "ties", "codes"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need("torch")
    folder = tmp_path_factory.mktemp("faults")
    write(folder, {"train.py": TORCH})
    with verifier(folder, "train.py") as opened:
        run = shadowed(opened)
    assert (run.crash, run.shadows.operators_left_out) == (None, ()), run.printed
    return run


def grown(run):
    found = causes(run, list(symptoms.wrong_values(run)), ())
    return {cause.place.line: cause for cause in found if cause.amplification}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_where_it_is_rounded_and_where_it_grows(run, fault):
    cause = grown(run)[line_of(TORCH, f"# {fault} grow")]
    assert cause.rounded.place.line == line_of(TORCH, f"# {fault} rounded")


def test_stored_state_and_a_logged_total_are_named_and_nothing_else_is(run):
    marks = [
        *(f"# {fault} grow" for fault in FAULTS),
        "# state",
        "# total",
        "# kelvin",
        "# ids",
        "# clamp",
    ]
    assert sorted(grown(run)) == sorted(line_of(TORCH, mark) for mark in marks)


def test_a_layer_behind_a_fault_has_only_its_own_error(run):
    errors = comparison.layer_errors(run, added_only=False)
    assert errors["Sequential.1"] > 0.3
    assert 0 < errors["Sequential.5.conv"] < 0.01


KERAS = """
    import os
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    import sys
    if os.environ["KERAS_BACKEND"] == "jax":
        sys.modules["tensorflow"] = None  # Keras would spend seconds on importing it.
    import keras, numpy as np
    from keras import layers, ops

    keras.mixed_precision.set_global_policy("mixed_bfloat16")

    class Leak(keras.Layer):
        def call(self, x):
            keep = 0.999 * ops.ones_like(x)  # leak rounded
            return (1 - keep) * 1000 * x + x  # leak grows

    class Shrunk(keras.Layer):
        def build(self, shape):
            self.gain = self.add_weight(shape=(shape[-1],), initializer="ones")
            self.slow = self.add_weight(shape=(shape[-1],), initializer="ones", trainable=False)

        def call(self, x):
            self.slow.assign(self.slow * 0.9999)  # state
            return x * self.gain

    if keras.backend.backend() == "jax":
        keras.distribution.set_distribution(keras.distribution.DataParallel())
    else:
        import tensorflow as tf

        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
        tf.distribute.experimental_set_strategy(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
    healthy = [layers.Conv1D(4, 2), layers.ReLU(), layers.MaxPool1D(), layers.Dropout(0.3)]
    tail = [layers.Flatten(), Leak(), Shrunk(), layers.Dense(1, dtype="float32")]
    model = keras.Sequential([keras.Input((5, 2)), *healthy, *tail])
    model.compile("sgd", "mse")
    x = np.random.randn(64, 5, 2)
    model.fit(x, x[:, 0, :1], batch_size=16, epochs=9, verbose=0)
"""


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_keras_on_two_devices_shows_what_was_rounded(tmp_path, monkeypatch, backend):
    need("keras", backend)
    monkeypatch.setenv("KERAS_BACKEND", backend)
    write(tmp_path, {"train.py": KERAS})
    with verifier(tmp_path, "train.py", steps=3) as opened:
        verdict = opened.check({}, opened.reference({}))
    found = grown(verdict.run)
    assert sorted(found) == [line_of(KERAS, "leak grows"), line_of(KERAS, "# state")]
    assert found[min(found)].rounded.place.line == line_of(KERAS, "leak rounded")
    # The leak halves the output, so the gradients may well be smaller than the float32 run's.
    by_shadows = [problem for problem in verdict.problems if "times as large" not in problem]
    assert [problem for problem in by_shadows if "gradient" in problem] == []
    assert verdict.coverage.layers_compared == verdict.coverage.layers_in_half == 7
    assert (verdict.coverage.steps_compared, verdict.coverage.operators_left_out) == (3, ())
