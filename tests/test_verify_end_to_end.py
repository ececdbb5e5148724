"""`ampfix verify` with the real rules, on the real frameworks."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from verify_support import ampfix, contents, need, verify, write

pytestmark = pytest.mark.frameworks

EXAMPLE = Path(__file__).parents[1] / "examples" / "verify"


def layer(run, name):
    return next(layer for layer in run["layers"] if layer["name"] == name)


def test_a_float64_crash_that_the_migration_repairs_passes(tmp_path):
    need("torch", "matplotlib")
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    before = contents(folder)
    done = ampfix(folder, "verify", "--python", sys.executable, "--plot", "../a.svg", "train.py")
    assert done.returncode == 0, done.stdout + done.stderr
    text = " ".join(done.stdout.split())
    assert "original failed at train.py:22: RuntimeError: mat1 and mat2 must have the same" in text
    assert "from-numpy fixes this, and the migration applies it. train.py:14:" in text
    assert "migrated ok float32 20 " in text
    assert "mixed ok bfloat16 20 " in text
    assert "Sequential.0 Linear float64 -> - float32 -> float32 float32 -> bfloat16" in text
    assert "matmul and convolution in half 100%" in text
    assert re.search(
        r"kept for the backward pass 136.0 KiB 70.1 KiB -48% step time [\d.,]+ ms", text
    )
    assert done.stdout.split("\n\n")[-1].startswith("Passed:")
    assert all(part in (tmp_path / "a.svg").read_text() for part in ("mixed (bf", "Sequential.2"))
    assert contents(folder) == before


def test_a_float16_overflow_that_it_cannot_repair_fails_and_names_the_layer(tmp_path):
    need("torch")
    program = """
        import torch
        from torch import nn

        class Prices(nn.Module):
            def __init__(self):
                super().__init__()
                self.small = nn.Linear(4, 4)
                self.large = nn.Linear(4, 1)
                nn.init.constant_(self.large.weight, 5e4)

            def forward(self, x):
                return self.large(self.small(x).abs() + 1) / 1e5

        model = Prices()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(100):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(torch.rand(8, 4)), torch.rand(8, 1))
            loss.backward()
            optimizer.step()
    """
    write(tmp_path, {"train.py": program})
    report = verify(tmp_path, "--enable", "float16", "--steps", "4", "--", "train.py")
    assert [run["status"] for run in report["runs"]] == ["ok", "ok", "non-finite"]
    assert report["mixed"]["non_finite"] == {
        "in": "layer",
        "layer": "Prices.large",
        "step": 1,
        "path": "train.py",
        "line": 8,
    }
    assert report["mixed"]["losses"] == [None] * 4
    assert "Prices.large" in report["problems"][0]
    assert report["original"]["losses"] == report["migrated"]["losses"]
    cause = report["causes"][0]
    assert (cause["path"], cause["line"], cause["layer"]) == ("train.py", 8, "Prices.large")
    assert cause["largest"] > 65504


CLASSIFIER = """
    import numpy as np
    import keras

    x = np.random.rand(256, 8)
    model = keras.Sequential([
        keras.Input((8,)),
        keras.layers.Dense(16, activation="relu", name="hidden"),
        keras.layers.Dropout(0.3),
        keras.layers.Dense(3, activation="softmax", name="head"),
    ], name="net")
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(x, x[:, :3].argmax(1), epochs=100)
"""


def test_a_correct_float32_program_gives_identical_original_and_migrated_losses(tmp_path):
    need("tensorflow", "keras")
    write(tmp_path, {"app/__init__.py": "", "app/train.py": CLASSIFIER})
    report = verify(tmp_path, "--steps", "12", "--", "-m", "app.train")
    assert report["ok"], report["problems"]
    assert len(report["original"]["losses"]) == 12
    assert report["original"]["losses"] == report["migrated"]["losses"]
    assert 0 < report["mixed"]["deviation"] < 0.01
    assert layer(report["mixed"], "net/hidden")["outputs"] == ["bfloat16"]
    assert layer(report["mixed"], "net/head")["outputs"] == ["float32"]
    assert report["gain"]["half_share"] == pytest.approx(8 * 16 / (8 * 16 + 16 * 3))
    kept = report["gain"]["activation_bytes"]
    assert 0 < kept["mixed"] < kept["float32"]


def test_a_tf_keras_program_with_its_own_policy_is_mended_and_compared_with_float32(tmp_path):
    need("tensorflow", "tf_keras")
    program = """
        import tensorflow as tf
        import tf_keras as keras

        keras.mixed_precision.set_global_policy("mixed_bfloat16")

        def squared_error(y_true, y_pred):
            return tf.reduce_mean((y_true - y_pred) ** 2)

        model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dense(1)])
        optimizer = keras.optimizers.SGD()

        @tf.function
        def step(x, y):
            with tf.GradientTape() as tape:
                loss = squared_error(y, model(x))
            weights = model.trainable_weights
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

        while True:
            step(tf.random.normal((16, 4)), tf.ones((16, 1)))
    """
    write(tmp_path, {"train.py": program})
    report = verify(tmp_path, "--steps", "5", "--", "train.py")
    assert report["ok"], report["problems"]
    assert report["original"]["error"]["line"] == 7
    assert report["original"]["mend"]["rule"] == "cast-loss"
    assert (report["migrated"]["half"], report["reference"]["half"]) == (["bfloat16"], [])
    assert report["mixed"]["compared_with"] == "float32"
    assert report["mixed"]["deviation"] > 0


def test_an_npy_dataset_with_no_consumer_in_sight_goes_from_unsafe_to_fixed(tmp_path):
    need("torch", "numpy")
    import numpy as np

    data = """
        import numpy as np
        import torch

        class Rows(torch.utils.data.Dataset):
            def __init__(self, path):
                self.rows = np.load(path) if path else np.zeros((0, 4))

            def __len__(self):
                return len(self.rows)

            def __getitem__(self, i):
                return self.rows[i]

        def load_ids(path):
            ids = torch.from_numpy(np.load(path))
            print(ids + torch.rand(2))
            return ids
    """
    # Names that are looked up as the program runs hide the consumers from any analysis.
    program = """
        import importlib, sys
        import torch

        data = importlib.import_module(sys.argv[1])
        ids = getattr(data, sys.argv[3])("ids.npy")
        model = torch.nn.Linear(4, 2)
        for rows in torch.utils.data.DataLoader(getattr(data, sys.argv[2])("rows.npy"), 4):
            print(model(rows)[:, ids].detach().numpy())
    """
    write(tmp_path, {"data.py": data, "predict.py": program})
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).random((8, 4)))
    np.save(tmp_path / "ids.npy", np.arange(2))
    command = ["--", "predict.py", "data", "Rows", "load_ids"]

    def fixes(*options):
        done = ampfix(tmp_path, "check", "--format", "json", *options)
        return {f["rule"]: f["fix"] for f in json.loads(done.stdout)["findings"]}, done.stderr

    assert fixes()[0] == {"dataset-float": "unsafe", "from-numpy": "unsafe"}
    first = verify(tmp_path, "--record", "seen.json", *command)
    assert [run["status"] for run in first["runs"]] == ["error"] * 3
    mend = first["migrated"]["mend"]
    assert (mend["rule"], mend["fix"], mend["applied"]) == ("dataset-float", "unsafe", False)
    assert fixes("--observed", "seen.json")[0] == {"dataset-float": "safe"}

    # The program only infers, so its outputs are compared.
    second = verify(tmp_path, "--observed", "seen.json", *command)
    assert second["ok"], second["problems"]
    assert (second["mixed"]["half"], second["mixed"]["losses"]) == (["bfloat16"], [])
    assert second["mixed"]["deviation"] > 0

    assert ampfix(tmp_path, "migrate", "--in-place", "--observed", "seen.json").returncode == 0
    migrated = (tmp_path / "data.py").read_text()
    assert "return torch.as_tensor(self.rows[i], dtype=torch.float32)" in migrated
    assert "ids = torch.from_numpy(np.load(path))\n" in migrated
    found, warning = fixes("--observed", "seen.json")
    assert found == {"from-numpy": "unsafe"}
    assert "data.py has changed" in warning


def test_a_loop_that_cannot_be_wrapped_fails_with_the_reason(tmp_path):
    need("torch")
    program = """
        import torch

        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)
        for _ in range(3):
            def closure():
                optimizer.zero_grad()
                loss = model(torch.ones(2, 4)).square().mean()
                loss.backward()
                return loss

            optimizer.step(closure)
    """
    write(tmp_path, {"train.py": program})
    report = verify(tmp_path, "--", "train.py")
    assert [run["status"] for run in report["runs"]] == ["ok"] * 3
    [problem] = report["problems"]
    assert problem.startswith("mixed precision never took effect: train.py:")
    assert "evaluates the loss itself" in problem
