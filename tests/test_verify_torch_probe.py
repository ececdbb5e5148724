"""The probe on torch. Importing torch is slow, so one program tries many things."""

import pytest
from verify_support import need, printed, probe, verifier, write

from ampfix.verify import comparison

pytestmark = pytest.mark.frameworks

LOOPS = """
    import json
    import numpy as np, torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    x = torch.tensor(np.random.default_rng().random((16, 4)), dtype=torch.float32)
    y = x.sum(1, keepdim=True)
    own = {}

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = nn.Linear(4, 8)
            self.head = nn.Linear(8, 1)

        def forward(self, x):
            h = self.hidden(x)
            noise = torch.distributions.Normal(0 * h, 1).rsample() + torch.rand(8, dtype=h.dtype)
            return self.head(h + torch.randn_like(h) + noise)

    def loss_of(model, x=x):
        with torch.autocast("cpu", torch.float16):
            return nn.MSELoss()(model(x), y)

    def by_hand():
        model = Net()
        for _ in range(2):
            loss = loss_of(model)
            loss.backward()
            for weight in model.parameters():
                weight.data -= 0.01 * weight.grad
            yield loss.item()

    def accumulating():
        model, scaler = Net(), torch.amp.GradScaler("cpu", init_scale=8)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(2):
            optimizer.zero_grad()
            losses = [loss_of(model), loss_of(model)]
            scaler.scale(losses[0] / 2).backward()
            (scaler.scale(losses[1]) / 2).backward()
            scaler.step(optimizer)
            scaler.update()
            yield sum(losses).item() / 2

    def two_optimizers():
        model = Net()
        optimizers = [torch.optim.AdamW(part.parameters()) for part in model.children()]
        schedule = torch.optim.lr_scheduler.StepLR(optimizers[0], 1)
        for _ in range(2):
            inputs = x.clone().requires_grad_()
            loss = checkpoint(loss_of, model, inputs, use_reentrant=True)
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
            schedule.step()
            yield loss.item()

    def closure():
        model = nn.Linear(4, 1)
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)

        def evaluate():
            optimizer.zero_grad()
            loss = (model(x) - y).square().mean()
            loss.backward()
            return loss

        for _ in range(2):
            yield optimizer.step(evaluate).item()

    for way in (by_hand, accumulating, two_optimizers, closure):
        own[way.__name__] = list(way())
    print("losses", json.dumps(own))

    @torch.jit.script
    def scripted(x):
        return torch.randn_like(x) + torch.tensor([1.0]) + torch.as_tensor(2.0) + torch.rand(1)

    scripted(x)
    torch.jit.trace(nn.Linear(4, 1), x)(x)
    torch.jit.save(torch.jit.trace(lambda x: (x * 0.5 + 1) * 0.5 + 1, x), "traced.pt")
    torch.save(Net(), "whole.pt")
    print("clean", json.dumps(b"ampfix" not in open("whole.pt", "rb").read()))
    torch.vmap(nn.Linear(4, 1))(x)

    model, scaler = torch.compile(Net()), torch.amp.GradScaler("cpu", init_scale=2.0**19)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    while True:
        optimizer.zero_grad()
        scaler.scale(loss_of(model)).backward()
        scaler.step(optimizer)
        scaler.update()
    print("ended", "true")
"""
WAYS = ["by_hand", "accumulating", "two_optimizers", "closure"]


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    need("torch")
    folder = tmp_path_factory.mktemp("loops")
    write(folder, {"train.py": LOOPS})
    with verifier(folder, "train.py", precision="float16", steps=14) as opened:
        reference = opened.reference({})
        return reference.run, opened.check({}, reference)


@pytest.mark.parametrize("way", WAYS)
def test_the_losses_are_the_programs_own_unscaled_ones(loops, way):
    run, start = loops[1].run, WAYS.index(way) * 2
    assert run.losses[start : start + 2] == pytest.approx(printed(run, "losses")[way], rel=1e-5)


def test_an_endless_loop_is_cut_and_the_program_goes_on(loops):
    assert len(loops[1].run.losses) == 14
    assert printed(loops[1].run, "ended")


def test_a_saved_model_holds_nothing_of_the_probe(loops):
    assert printed(loops[1].run, "clean")


def test_layers_have_their_dtypes_and_lines(loops):
    hidden = loops[1].run.layer("Net.hidden")
    assert (hidden.kind, hidden.inputs, hidden.outputs) == ("Linear", ("float32",), ("float16",))
    assert str(hidden.place) == "train.py:13"


def test_every_kind_of_loop_is_compared_also_after_skipped_steps(loops):
    baseline, verdict = loops
    assert verdict.ok, verdict.problems
    assert (baseline.half, baseline.suppressed_half, baseline.skipped) == ((), ("float16",), ())
    assert verdict.run.skipped[:2] == (9, 10)
    assert 0 < verdict.run.deviation < 0.01
    errors = comparison.gradient_errors(verdict.run).values()
    assert len(errors) == 5  # The closure's model stays in float32.
    assert all(0 < each.total < 0.01 for each in errors)


DATA = """
    import functools
    import numpy as np, torch
    from torch import from_numpy as convert

    def logged(method):
        return lambda *args: method(*args)

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        @logged
        def __getitem__(self, i):
            return np.zeros(2), {"id": i, "name": "a", "weight": 0.5}, convert(np.ones(1, "u1"))

    class Lone:
        def __len__(self):
            return 4

        def __getitem__(self, i):
            if i == 3:
                raise KeyError("no such row")
            return np.float32(i)

    é, ids = torch.from_numpy(np.zeros(2)), torch.from_numpy(np.arange(2))
    narrowed = torch.tensor(
        np.zeros(2), dtype=torch.float32
    )
"""
CONVERSIONS = {
    ("data.py", 14, 68): {"uint8"},
    ("data.py", 25, 10): {"float64"},
    ("data.py", 25, 41): {"int64"},
    ("data.py", 26, 12): {"float64"},
}
LOADING = """
    from torch.utils.data import DataLoader
    import data

    if __name__ == "__main__":
        list(DataLoader(data.Rows(), 2, num_workers=1, multiprocessing_context="spawn"))
        list(DataLoader(data.Lone(), 2, num_workers=1, multiprocessing_context="fork"))
"""


def test_dtypes_are_recorded_by_their_places_on_disk_from_migrated_code_in_workers(tmp_path):
    need("torch")
    write(tmp_path, {"data.py": DATA, "train.py": LOADING})
    overrides = DATA.replace("import functools", "import functools\n    import os\n    import sys")
    overrides = overrides.replace("from_numpy(np.zeros(2))", "from_numpy(np.zeros(2)).float()")
    overrides = overrides.replace(
        "return np.zeros(2),", "return torch.as_tensor(np.zeros(2)).int(),"
    )
    run, seen = probe(tmp_path, "train.py", overrides={"data.py": overrides})
    assert seen.conversions == CONVERSIONS
    assert seen.fields == {
        ("data.py", 13, (0,)): {"int32"},
        ("data.py", 13, (1, "id")): {"int64"},
        ("data.py", 13, (1, "name")): {"str"},
        ("data.py", 13, (1, "weight")): {"float64"},
        ("data.py", 13, (2,)): {"uint8"},
        ("data.py", 20, ()): {"float32"},
    }
    assert (str(run.crash.place), run.crash.summary) == ("data.py:22", "KeyError: 'no such row'")


def test_calls_on_one_line_are_told_apart_where_python_gives_no_columns(tmp_path, monkeypatch):
    need("torch")
    monkeypatch.setenv("PYTHONNODEBUGRANGES", "1")  # As in Python 3.9 and 3.10.
    write(tmp_path, {"data.py": DATA + "    Rows()[0]"})
    assert probe(tmp_path, "data.py")[1].conversions == CONVERSIONS


def test_half_precision_is_seen_in_a_spawned_program_that_has_no_layers(tmp_path):
    need("torch")
    program = """
        import torch

        def train(rank):
            weight = torch.nn.Parameter(torch.ones(4, 1))
            while True:
                with torch.autocast("cpu", torch.bfloat16):
                    loss = (torch.ones(2, 4) @ weight).float().mean()
                weight.data -= torch.autograd.grad(loss, [weight])[0]

        if __name__ == "__main__":
            torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
    """
    write(tmp_path, {"train.py": program})
    run, _ = probe(tmp_path, "train.py", steps=3)
    assert (run.status, run.half, run.layers) == ("ok", ("bfloat16",), ())
    assert run.losses == (4, 0, -4)


def test_keras_on_torch_is_followed_through_its_own_scaler_and_names(tmp_path, monkeypatch):
    need("torch", "keras")
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    program = """
        import keras, numpy as np

        keras.mixed_precision.set_global_policy("mixed_float16")
        layers = [keras.layers.Dense(4, name="hidden"), keras.layers.Dense(1, name="head")]
        model = keras.Sequential([keras.Input((2,)), *layers])
        model.compile("sgd", "mse")
        while True:
            print("loss", model.train_on_batch(np.zeros((1, 2)), np.full((1, 1), 3.0)))
    """
    write(tmp_path, {"train.py": program})
    run, _ = probe(tmp_path, "train.py", steps=4)
    # The first gradient is 6, so a scale of 32,768 has to be halved twice.
    assert (run.status, run.skipped) == ("ok", (1, 2)), run.printed
    assert run.losses[0] == 9 > run.losses[1]
    assert {layer.name: layer.outputs for layer in run.layers}["hidden"] == ("float16",)
