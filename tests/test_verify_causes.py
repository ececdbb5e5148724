"""Faults that the losses do not show are found and placed. One float32 run serves for them all."""

import pytest
from verify_support import encoded, line_of, need, verifier, write

pytestmark = pytest.mark.frameworks

PROGRAM = """
    import torch
    from torch import nn

    class Rotary(nn.Module):
        def forward(self, x):
            with torch.autocast("cpu", enabled=False):
                angles = torch.arange(4000.0, 4016.0)[:, None] @ torch.linspace(0.1, 1, 8)[None]
            return x + 0.5 * angles.cos()

    model = nn.Sequential(nn.Linear(8, 8), Rotary(), nn.Dropout(0.2), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    scaler = torch.amp.GradScaler("cpu", init_scale=256)
    for epoch in range(10**6):
        for x in torch.randn(3, 16, 8):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                hidden = model(x)
                hidden = hidden - hidden[:1]
                loss = (hidden.square() + 1e-4).pow(1.0).float().add(1e-12).sqrt().mean() + 10
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    torch.save(model.state_dict(), "best.pt")
    print(hidden.float().detach().numpy())
"""


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    need("torch")
    folder = tmp_path_factory.mktemp("faults")
    write(folder, {"train.py": PROGRAM, "best.pt": "precious"})
    with verifier(folder, "train.py", precision="float16", steps=4) as opened:
        reference = opened.reference({})

        def check(*edits):
            text = PROGRAM
            for old, new in edits:
                assert old in text
                text = text.replace(old, new)
            return opened.check(encoded({"train.py": text}), reference)

        yield check
    assert (folder / "best.pt").read_text() == "precious"


def test_a_layer_that_is_wrong_by_itself_and_a_hook_on_scaled_gradients_are_both_named(check):
    hook = "    for p in model.parameters(): p.register_hook(lambda g: g.clamp(-0.1, 0.1))\n"
    verdict = check(("enabled=False", "torch.float16"), ("    scaler = ", hook + "    scaler = "))
    assert verdict.run.deviation < 0.05
    assert "layer Sequential.1 is" in verdict.problems[0]
    assert "times as large as in float32" in verdict.problems[1]
    cause = verdict.causes[0]
    assert (cause.kind, cause.place.line) == ("drift", line_of(PROGRAM, "angles.cos"))
    assert (cause.rounded.place.line, cause.layer.kind) == (line_of(PROGRAM, "angles ="), "Rotary")
    assert cause.error > 0.1
    scaled = next(cause for cause in verdict.causes if cause.kind == "loss-scale")
    assert scaled.site.span[0] == line_of(PROGRAM, "scaler = ")
    assert "register_hook" in scaled.message


def test_the_operator_with_no_finite_gradient_is_named(check):
    verdict = check((" + 1e-4).pow(1.0).float().add(1e-12).sqrt()", " + 1e-12).sqrt().float()"))
    assert "made no update" in verdict.problems[0]
    cause = verdict.causes[0]
    assert (cause.kind, cause.place.line) == ("gradient", line_of(PROGRAM, "loss = "))
    assert "`sqrt` for `loss` in the backward pass gives inf or NaN" in cause.message


def test_a_crash_after_a_million_epochs_is_reached_and_has_its_span_and_dtypes(check):
    verdict = check(("hidden.float().detach().numpy()", "torch.linalg.svdvals(hidden)"))
    cause, line = verdict.causes[0], line_of(PROGRAM, "print(")
    assert (cause.kind, cause.site.span, cause.dtypes) == (
        "crash",
        (line, 6, line, 34),
        ("float16",),
    )
    assert cause.largest > 0
    assert verdict.gain.half_share == pytest.approx((64 + 8) / (64 + 8 + 8))


def test_a_program_that_does_not_repeat_itself_is_judged_by_its_shadows(tmp_path):
    need("torch")
    program = """
        import os, torch

        torch.manual_seed(int.from_bytes(os.urandom(4), "big"))
        weight = torch.nn.Parameter(torch.randn(64, 1))
        while True:
            with torch.autocast("cpu", torch.bfloat16):
                loss = (torch.randn(2, 64) @ weight).float().square().mean()
            weight.data -= 0.001 * torch.autograd.grad(loss, [weight])[0]
    """
    write(tmp_path, {"train.py": program})
    with verifier(tmp_path, "train.py", steps=2) as opened:
        verdict = opened.check({}, opened.reference({}))
    assert (verdict.problems, verdict.coverage.first_loss_compared) == ((), False)
    assert 0 < verdict.run.deviation < 0.05


def test_an_edit_that_never_runs_is_listed(check):
    verdict = check(
        ("    torch.save(", "    if epoch < 0:\n        epoch = epoch + 1\n    torch.save(")
    )
    assert verdict.ok, verdict.problems
    assert [place.line for place in verdict.coverage.edits_not_run] == [
        line_of(PROGRAM, "torch.save")
    ]
    assert verdict.coverage.layers_compared == verdict.coverage.layers_in_half == 3
