"""`ampfix repair` with the real rules, on the real frameworks."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from repositories import git, plain_environment  # noqa: F401
from verify_support import ampfix, need, write

pytestmark = pytest.mark.frameworks

ROOT = Path(__file__).parents[1]
QUICK = ["--python", sys.executable, "--no-timing", "--steps", "3"]


def repair(folder, *options):
    done = ampfix(folder, "repair", *QUICK, "--format", "json", *options, "--", "train.py")
    assert done.returncode == 0, done.stderr + done.stdout
    return json.loads(done.stdout)


def test_the_readme_shows_what_becomes_of_its_example(tmp_path):
    need("torch")
    folder = shutil.copytree(ROOT / "examples" / "repair", tmp_path / "example")
    report = repair(folder, "--in-place", "--enable", "float16")
    with_shown_paths = re.search(r"```diff\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[
        1
    ]
    # The figure in the comment depends on the number of steps.
    with_shown_paths, made = (
        re.sub(r"\d{3},\d{3}", "N", text).splitlines()
        for text in (with_shown_paths, report["patch"])
    )
    edits = [line for line in with_shown_paths if line.startswith(("+", "-"))]
    assert edits
    assert [line for line in edits if line not in made] == []
    assert report["gain"]["half_share"] > 0.8
    assert repair(folder, "--in-place", "--enable", "float16")["patch"] == ""


TORCH = """
    import torch
    from torch import nn

    stem, head = nn.Linear(4, 8), nn.Linear(8, 3)
    optimizer = torch.optim.SGD([*stem.parameters(), *head.parameters()], lr=0.1)
    labels = eval("torch.arange(6) % 3")
    for _ in range(50):
        targets = torch.zeros(6, 3).scatter_(1, labels, 1.0)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            hidden = stem(torch.rand(6, 4))
            logits = head(hidden)
            loss = nn.functional.cross_entropy(logits, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    totals, latest = torch.zeros(3, 8), torch.zeros(9, 8)
    totals.index_add_(0, labels, hidden.detach())
    latest[labels] = hidden.detach()
    scores = logits.detach()
    print(scores.numpy().max(), scores.mean(0).numpy())
"""


def test_one_run_finds_every_clash_in_torch_and_the_branch_has_the_evidence(tmp_path):
    need("torch")
    write(tmp_path, {"train.py": TORCH})
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "--quiet", "--message", "Start")
    report = repair(tmp_path, "--select", "kernel-dispatch")
    assert [line for line in report["patch"].splitlines() if line.startswith("+ ")] == [
        "+    targets = torch.zeros(6, 3).scatter_(1, labels[..., None], 1.0)"
    ]
    text = git(tmp_path, "show", f"{report['branch']}:train.py")
    assert "totals.index_add_(0, labels, hidden.detach().to(totals.dtype))" in text
    assert "latest[labels] = hidden.detach().to(latest.dtype)" in text
    assert "scores = logits.detach().float()\nprint(scores.numpy().max(), scores.mean(0).n" in text
    message = " ".join(git(tmp_path, "log", "-1", "--format=%B", report["branch"]).split())
    assert re.search(r"Before: the program failed at train.py:8.* After: in bfloat16", message)
    assert "Got unsupported ScalarType BFloat16" in message
    assert not git(tmp_path, "status", "--porcelain")


KERAS = """
    import keras
    import numpy as np
    import tensorflow as tf

    TABLES = eval("tf.ones(4), tf.linspace(1.0, 300.0, 4)")


    class Waves(keras.layers.Layer):
        def call(self, x):
            x += TABLES[0]
            rates = TABLES[1]
            return tf.concat([x, tf.sin(tf.round(x) * rates)], -1)


    dense = keras.layers.Dense
    model = keras.Sequential([keras.Input((4,)), Waves(), dense(8), dense(1)])
    model.compile("sgd", "mse")
    x = np.random.randint(0, 4, (64, 4)).astype("float32")
    model.fit(x, x[:, :1], batch_size=8, verbose=0)
"""


def test_in_a_keras_graph_the_values_decide_which_side_is_cast(tmp_path):
    need("keras", "tensorflow")
    write(tmp_path, {"train.py": KERAS})
    repair(tmp_path, "--in-place")
    text = (tmp_path / "train.py").read_text()
    assert "x += tf.cast(TABLES[0], x.dtype)" in text
    assert "# float32: values of up to 300 are not exact enough in bfloat16\n" in text
    assert "tf.cast(tf.round(x), tf.float32) * rates" in text


TIMES = """
    import numpy as np
    import torch

    times = torch.from_numpy(1.7e9 + np.arange(64.0)[:, None])
    model = torch.nn.Linear(1, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for parameter in model.parameters():
        parameter.register_hook(lambda gradient: gradient.clamp(-0.05, 0.05))
    for batch in times.split(8):
        x = (batch - 1.7e9) / 32
        loss = model(x).square().mean()
        optimizer.zero_grad()
        loss.backward()
        for parameter in model.parameters():
            parameter.grad.add_(parameter.data, alpha=0.1)
        optimizer.step()
"""


def test_float64_is_normalised_before_it_is_cast_and_a_hook_sees_true_gradients(tmp_path):
    need("torch")
    write(tmp_path, {"train.py": TIMES})
    report = repair(tmp_path, "--in-place", "--enable", "float16")
    text = (tmp_path / "train.py").read_text()
    assert "model(x.float())" in text
    assert text.count(".float()") == 1
    assert "(gradient / scaler.get_scale()).clamp(" in text
    assert "The float32 run has the edits too" in " ".join(report["notes"])


@pytest.mark.parametrize(
    ("last", "problem"),
    [
        ("list(map(model, torch.rand(2, 4, 3)))", "mixed precision never took effect"),
        ("torch.rand(4, 3).gather(1, eval('torch.zeros(4).long()'))", "does not work in float32"),
    ],
)
def test_what_has_no_sure_edit_does_not_pass(tmp_path, last, problem):
    need("torch")
    write(tmp_path, {"train.py": f"import torch\nmodel = torch.nn.Linear(3, 2)\n{last}\n"})
    done = ampfix(tmp_path, "repair", *QUICK, "--in-place", "--format", "json", "--", "train.py")
    assert done.returncode == 1
    assert problem in json.loads(done.stdout)["problems"][0]


FAULTS = """
    import sys

    import torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    KINDS = {}


    def waves(level):
        return (level[:, None] * torch.linspace(0.5, 1, 8)).sin()


    class Registered(nn.Module):
        def __init_subclass__(cls):
            KINDS[cls.__name__] = cls


    class Net(Registered):
        def __init__(self):
            super().__init__()
            self.stem, self.head = nn.Linear(8, 8), nn.Linear(8, 1)
            self.blocks = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 1, 8, 0.0), 2)
            nn.init.normal_(self.blocks.layers[1].linear2.weight, std=1e5)

        def forward(self, x, level):
            hidden = self.stem(x)
            level = level.to(hidden.dtype)
            raised = hidden + 3000
            hidden = raised - raised.mean()
            return self.head(checkpoint(self.blocks, hidden + waves(level), use_reentrant=False))


    model = KINDS["Net"]()
    if sys.argv[1:]:
        optimizer = torch.optim.LBFGS(model.parameters())
    else:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(50):
        loss = model(torch.randn(16, 8), torch.randint(9000, 19000, (16,))).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.jit.script(model.blocks)
    torch.save(model.blocks, "blocks.pt")
    assert b"__main__" not in open("blocks.pt", "rb").read()
"""


def test_unrelated_faults_are_mended_together_in_spite_of_a_branch_that_is_not_taken(tmp_path):
    need("torch")
    write(tmp_path, {"train.py": FAULTS})
    report = repair(tmp_path, "--dry-run", "--enable", "float16")
    added = [line[1:].strip() for line in report["patch"].splitlines() if line.startswith("+")]
    assert "level = level.to(torch.float32)" in added
    assert "raised = hidden.float() + 3000" in added
    assert 'if name.endswith(".linear2"):' in added
    assert not any("waves(" in line or "linspace" in line for line in added)
    assert sum(each.startswith("with edits") for each in report["rounds"]) == 1
    assert "the optimizer (train.py:43) evaluates the loss itself" in " ".join(report["notes"])
