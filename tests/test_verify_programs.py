"""The kinds of program that `verify` takes: notebooks, JAX, trainers and launchers."""

import json

import pytest
from verify_support import need, printed, verifier, verify, write

from ampfix.verify import comparison


def notebook(*cells):
    markdown = {"cell_type": "markdown", "source": "# Title"}
    return json.dumps({"cells": [markdown, *({"cell_type": "code", "source": c} for c in cells)]})


def test_a_notebook_runs_in_its_folder_and_its_error_has_a_cell(tmp_path):
    cells = [
        "%matplotlib inline\n!pip install nothing\nimport asyncio",
        "%%time\nawait asyncio.sleep(0)\ndisplay(open('data.txt').read())",
        "from __future__ import annotations\n1 / 0",
    ]
    write(tmp_path, {"lab/a.ipynb": notebook(*cells), "lab/data.txt": "beside it"})
    report = verify(tmp_path, "--", "lab/a.ipynb")
    assert report["migrated"]["output"].startswith("beside it")
    cause = report["causes"][0]
    assert (cause["path"], cause["cell"], cause["line"]) == ("lab/a.ipynb", 4, 2)
    assert report["problems"][0].startswith("the program does not work in float32 either")


def passing(folder, *command, **options):
    with verifier(folder, *command, **options) as opened:
        reference = opened.reference({})
        assert not reference.is_broken, reference.run.printed
        verdict = opened.check({}, reference)
    assert verdict.ok, (verdict.problems, verdict.run.printed)
    assert (reference.run.half, verdict.coverage.ended_early) == ((), None)
    assert 0 < max(comparison.layer_errors(verdict.run).values()) < 0.02
    return verdict


@pytest.mark.frameworks
def test_keras_on_jax_keeps_step_through_a_loss_scaler(tmp_path, monkeypatch):
    need("jax", "keras")
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    program = """
        import sys
        sys.modules["tensorflow"] = None  # Keras would spend seconds on importing it.
        import keras, numpy as np

        keras.mixed_precision.set_global_policy("mixed_float16")
        layers = [keras.layers.Dense(4), keras.layers.Dense(1, dtype="float32")]
        model = keras.Sequential([keras.Input((2,)), *layers])
        model.compile("sgd", "mse")
        history = model.fit(np.random.rand(8, 2), np.full((8, 1), 30.0), epochs=10**6, verbose=0)
        print("losses", history.history["loss"][:1])
    """
    write(tmp_path, {"train.py": program})
    verdict = passing(tmp_path, "train.py", precision="float16", steps=2)
    assert verdict.run.skipped[0] == 1
    assert [verdict.run.steps[0].loss] == pytest.approx(printed(verdict.run, "losses"))
    assert verdict.gain.half_share == pytest.approx(8 / 12)
    assert verdict.gain.mixed_bytes < verdict.gain.float32_bytes * 1.5


TRAINERS = """
    import json
    import accelerate, lightning, torch, transformers
    from torch import nn

    rows = [{"x": x, "labels": x.sum(0, keepdim=True)} for x in torch.randn(64, 4)]
    loader = torch.utils.data.DataLoader(rows, 8)
    reached = []

    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))

        def forward(self, x, labels):
            return {"loss": nn.functional.mse_loss(self.body(x), labels)}

        def training_step(self, batch):
            return self(**batch)

        def validation_step(self, batch):
            reached.append("validation")

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    options = {"logger": False, "enable_progress_bar": False, "num_sanity_val_steps": 0}
    trainer = lightning.Trainer(precision="bf16-mixed", min_epochs=999, max_epochs=999, **options)
    trainer.fit(Net(), loader, torch.utils.data.DataLoader(rows[:8], 8))

    class Saves(transformers.TrainerCallback):
        def on_save(self, *args, **kwargs):
            reached.append("checkpoint")

    arguments = transformers.TrainingArguments(
        "out", max_steps=10**6, bf16=True, report_to=[], disable_tqdm=True
    )
    transformers.Trainer(Net(), arguments, train_dataset=rows, callbacks=[Saves()]).train()

    accelerator, model = accelerate.Accelerator(mixed_precision="bf16"), Net()
    model, optimizer, loader = accelerator.prepare(model, model.configure_optimizers(), loader)
    while True:
        for batch in loader:
            accelerator.backward(model(**batch)["loss"])
            optimizer.step()
            optimizer.zero_grad()
    print("reached", json.dumps(reached))
"""


@pytest.mark.frameworks
def test_lightning_the_trainer_and_accelerate_are_each_cut_short_and_compared(tmp_path):
    need("lightning", "transformers", "accelerate")
    write(tmp_path, {"train.py": TRAINERS})
    run = passing(tmp_path, "train.py", steps=3).run
    assert printed(run, "reached") == ["validation", "checkpoint"]
    assert (len(run.steps), len(comparison.gradient_errors(run))) == (9, 3)
    assert [path.name for path in tmp_path.iterdir()] == ["train.py"]


@pytest.mark.frameworks
def test_two_gloo_ranks_under_torchrun_keep_step(tmp_path, monkeypatch):
    need("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    program = """
        import torch, torch.distributed as dist

        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        while True:
            x = torch.randn(8, 4) + dist.get_rank()
            with torch.autocast("cpu", torch.bfloat16):
                loss = torch.nn.functional.mse_loss(model(x), x[:, :1])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"rank{dist.get_rank()} true\\n", end="")
        dist.destroy_process_group()
    """
    write(tmp_path, {"train.py": program})
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run = passing(tmp_path, "torchrun", *loopback, "--nproc-per-node=2", "train.py", steps=4).run
    assert len(run.losses) == 4
    assert printed(run, "rank0") and printed(run, "rank1")


PARALLEL = """
    import torch
    from concurrent.futures import ThreadPoolExecutor
    from torch import nn
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.3), nn.Linear(8, 1))
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.01), ShardedGradScaler("cpu", 64.0)

    def shard(x):
        with torch.autocast("cpu", torch.float16):
            return model(x)

    while True:
        x = torch.randn(32, 4)
        with ThreadPoolExecutor(2) as threads:  # As `nn.DataParallel` does on two GPUs.
            loss = (torch.cat(list(threads.map(shard, x.chunk(2)))).float() - 1).square().mean()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
"""


@pytest.mark.frameworks
def test_replicas_in_threads_pass_with_the_scaler_of_fsdp(tmp_path, monkeypatch):
    need("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    write(tmp_path, {"train.py": PARALLEL})
    verdict = passing(tmp_path, "train.py", precision="float16", steps=3)
    assert verdict.coverage.layers_compared == 4
    assert all(loss < 5 for loss in verdict.run.losses)
    assert [0 < e.total < 0.01 for e in comparison.gradient_errors(verdict.run).values()] == [True]
