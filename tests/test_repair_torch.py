"""What `ampfix repair` does beyond the rules' own fixes, above all in PyTorch code."""

import pytest
from test_repair_edits import HALF, Program
from verify_support import encoded, need, probe, verifier, write

from ampfix import api
from ampfix.repair import autocast_off, gradients
from ampfix.repair.clashes import Clashes
from ampfix.repair.regions import Regions
from ampfix.repair.run_fixes import RunFix
from ampfix.settings import Settings
from ampfix.verify.operations import Operand, OpTrace, Retry
from ampfix.verify.runs import Run


def smallest_region(made, facts):
    regions = Regions(made.code, made.seen(facts))
    return made.after([next(regions.around(made.statement(next(iter(facts))), "why", "seen"))])


def test_a_sum_that_starts_from_a_number_is_not_cast(tmp_path):
    made = Program(tmp_path, "total = 0\nfor x in xs:\n    total += x * 2\n")
    text = smallest_region(made, {"x * 2": ["."], "total += x * 2": [".", 0]})
    assert text.endswith("xs:\n    # float32: why\n    total += x.float() * 2\n")


@pytest.mark.parametrize(
    ("last", "wanted"),
    [("y", "h = h.float()\n    y = h * h\n"), ("y, h", "y = h.float() * h.float()\n")],
)
def test_a_variable_that_only_the_region_reads_is_cast_once(tmp_path, last, wanted):
    made = Program(tmp_path, f"def f(h):\n    y = h * h\n    return {last}\n")
    assert f"# float32: why\n    {wanted}" in smallest_region(made, {"h * h": [".", 0]})


def test_a_region_on_the_line_of_its_if_has_its_comment(tmp_path):
    made = Program(tmp_path, "if training: y = 1 - x\n")
    text = smallest_region(made, {"1 - x": [0]})
    assert text == "# float32: why\nif training: y = 1 - x.float()\n"


def test_a_librarys_function_leaves_autocast_without_the_layer_beside_it(tmp_path):
    made = Program(tmp_path, "import lib, torch\ny = head(h) * lib.spread(h)\n")
    seen = made.seen({"head(h)": [0], "lib.spread(h)": [0]})
    seen[made.number("head(h)")].layers.add("head")
    fixes = Regions(made.code, seen).around(made.statement("head(h)"), "why", "seen")
    assert [made.after([fix]).splitlines()[-1] for fix in fixes] == [
        "y = head(h) * lib.spread(h.float())",
        "y = head(h) * torch.autocast(h.device.type, enabled=False)(lib.spread)(h.float())",
        "    y = head(h.float()) * lib.spread(h.float())",
    ]


def test_float64_is_cast_where_it_enters_and_not_at_each_use(tmp_path):
    made = Program(tmp_path, "def f(x):\n    return a(x) + b(x)\n\nrows = table[key]\nf(rows)\n")
    operands = (Operand(0, None, "float64", "torch"),)
    numbers = map(made.number, ("a(x)", "b(x)"))
    retries = tuple(Retry(number, "cast", "float32", operands, "Error", "") for number in numbers)
    text = made.after(Clashes(made.code, Run("retrying", retries=retries)).fixes((), {}))
    assert (text.count(".float()"), "rows = table[key].float()" in text) == (1, True)


@pytest.mark.parametrize(
    ("error", "device"), [("unsafe to autocast", "kind"), ("set ONEDNN_VERBOSE=all", '"cpu"')]
)
def test_a_fence_names_the_files_own_device_unless_only_the_cpu_lacks_a_kernel(
    tmp_path, error, device
):
    made = Program(tmp_path, "import torch\nwith torch.autocast(kind):\n    y = rnn(x)\n")
    number, operand = made.number("rnn(x)"), Operand(0, None, "float32", "torch")
    retry = Retry(number, "autocast-off", "float32", (), "RuntimeError", error)
    run = Run("retrying", retries=(retry,), operations={number: OpTrace([operand], device="cpu")})
    text = made.after(Clashes(made.code, run).fixes((), {}))
    assert f"with torch.autocast({device}, enabled=False):" in text


BOTH_DEVICES = 'torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False)'


@pytest.mark.parametrize("seen", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("setup", "managers"),
    [
        (
            'device = torch.device("cuda" if gpu else "cpu")',
            "torch.autocast(device.type, enabled=False)",
        ),
        ('device = "cuda" if gpu else "cpu"', "torch.autocast(device, enabled=False)"),
        ("", BOTH_DEVICES),
    ],
)
def test_autocast_off_never_names_a_device_because_the_run_had_it(tmp_path, seen, setup, managers):
    source = f"import torch\n{setup}\nx.to(device)\ndef f():\n    return table() @ speeds()\n"
    made = Program(tmp_path, source if setup else source.replace("x.to(device)", ""))
    block = autocast_off.for_statements([made.statement("table() @ speeds()")], [], seen)
    assert f"with {managers}:" in made.after(
        [RunFix(block, made.statement("table() @ speeds()"), "")]
    )


@pytest.mark.parametrize("seen", ["cpu", "cuda"])
def test_a_function_that_was_fixed_on_one_device_serves_the_other_too(tmp_path, seen):
    source = """
        import torch

        class Project(torch.autograd.Function):
            def forward(ctx, x): ...
            def backward(ctx, grad):
                return grad @ ctx.weight

        device = "cuda" if torch.cuda.is_available() else "cpu"
    """
    made = Program(tmp_path, source)
    node = made.code.nodes[made.number("grad @ ctx.weight")]
    text = made.after(list(gradients.custom_function(node, OpTrace(device=seen), "seen")))
    assert text.count('(device_type="cuda" if torch.cuda.is_available() else "cpu")') == 2


LOOP = """
import argparse, json, torch

{setup}
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.rand(4, 2):
    with torch.autocast("cpu", enabled={switch}):
        loss = model(x).sum()
    loss.backward()
    optimizer.step()
"""
PARSER = "p = argparse.ArgumentParser()\np.add_argument('--amp', {})\nargs = p.parse_args()"
TRAINER = """
import torch
from accelerate import Accelerator

def train(model, optimizer, amp=False, kind="fp16"):
    accelerator = Accelerator(mixed_precision=kind if amp else "no")
    accelerator.backward(model(1))
    optimizer.step()

train(torch.nn.Linear(2, 1), None)
"""
BOTH = "action=argparse.BooleanOptionalAction, default=True)"


def edited(folder, source, **settings):
    write(folder, {"train.py": source, "config.json": '{"amp": false}'})
    files = api.analyse([folder], Settings(**{"enable": HALF, **settings})).result.files
    return "".join(change.after.decode() for change in files.values())


@pytest.mark.parametrize(
    ("setup", "switch", "wanted"),
    [
        (PARSER.format("action='store_true'"), "args.amp", BOTH),
        (PARSER.format("action='store_true', default=False"), "args.amp", BOTH),
        ("AMP = False", "AMP", "AMP = True"),
        ("config = json.load(open('config.json'))", "config['amp']", '{"amp": true}'),
    ],
)
def test_a_programs_own_switch_is_turned_on_only_if_repair_insists(tmp_path, setup, switch, wanted):
    source = LOOP.format(setup=setup, switch=switch)
    assert not edited(tmp_path, source)
    text = edited(tmp_path, source, forces_switch=True)
    assert wanted in text
    assert "dtype=torch.bfloat16" in text


def test_the_precision_behind_a_trainers_own_switch_becomes_the_one_asked_for(tmp_path):
    assert not edited(tmp_path, TRAINER)
    assert 'amp=True, kind="bf16"' in edited(tmp_path, TRAINER, forces_switch=True)


def test_the_switch_before_a_keras_policy_is_turned_on_too(tmp_path):
    source = """
        import keras

        MIXED = False
        if MIXED:
            keras.mixed_precision.set_global_policy("mixed_bfloat16")
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        model.fit(x, y)
    """
    assert "MIXED = True" in edited(tmp_path, source, forces_switch=True)


def test_a_hook_is_left_for_the_run_to_judge_if_repair_insists(tmp_path):
    source = """
        import torch

        model = torch.nn.Linear(2, 1)
        model.weight.register_hook(lambda g: g.clamp(-1, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in torch.rand(4, 2):
            loss = model(x).sum()
            loss.backward()
            optimizer.step()
    """
    assert not edited(tmp_path, source, enable="float16")
    assert "GradScaler" in edited(tmp_path, source, enable="float16", forces_switch=True)


def test_the_switch_is_written_in_spite_of_a_clash_that_a_run_can_mend(tmp_path):
    source = """
        import torch

        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(2, 2)
                self.state = dict(mean=torch.zeros(2))

            def forward(self, x):
                h = self.layer(x)
                self.state["mean"].lerp_(h.detach(), 0.1)
                return h

        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in torch.rand(4, 2):
            loss = model(x).sum()
            loss.backward()
            optimizer.step()
    """
    assert "autocast" not in edited(tmp_path, source)
    assert "autocast" in edited(tmp_path, source, trusted=("enable-amp",))


def test_an_edited_config_is_served_and_left_alone_on_disk(tmp_path):
    script = "import pathlib\nprint(open('c.yaml').read(), pathlib.Path('c.yaml').read_text())"
    write(tmp_path, {"train.py": script, "c.yaml": "disk"})
    run, _ = probe(tmp_path, "train.py", overrides={"c.yaml": "new"})
    assert (run.printed.split(), (tmp_path / "c.yaml").read_text()) == (["new", "new"], "disk")


PADDED = """
    import torch

    AMP = False
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        x = torch.randn(8 if AMP else 5, 4)
        with torch.autocast("cpu", enabled=AMP):
            loss = (model(x) - x).square().mean()
        loss.backward()
        optimizer.step()
    model[1](torch.randn(64, 8))
"""


@pytest.mark.frameworks
def test_batches_may_be_padded_for_half_and_a_part_called_alone_is_no_further_work(tmp_path):
    need("torch")
    write(tmp_path, {"train.py": PADDED})
    with verifier(tmp_path, "train.py", steps=3) as opened:
        on = encoded({"train.py": PADDED.replace("AMP = False", "AMP = True")})
        verdict = opened.check(on, opened.reference({}))
    assert (verdict.problems, verdict.gain.half_share) == ((), 1)


@pytest.mark.parametrize(
    ("written", "slots", "wanted"),
    [
        ("day.type_as(h)", [0], "day.to(h.device, torch.float32)"),
        ("day.to(h)", [0], "day.to(h.device, torch.float32)"),
        ("day.to(device, kind)", [], "day.to(device, torch.float32)"),
        ("day.half()", [], "day.float()"),
        ("torch.arange(9, dtype=kind)", [], "torch.arange(9, dtype=torch.float32)"),
    ],
)
def test_a_conversion_to_half_in_a_slice_becomes_one_to_float32(tmp_path, written, slots, wanted):
    made = Program(tmp_path, f"import torch\nlevel = {written}\n")
    regions = Regions(made.code, made.seen({written: slots}))
    fixes = regions.of([made.statement(written)], (), "why", "seen", ends=())
    assert made.after(list(fixes)).endswith(f"level = {wanted}\n")
