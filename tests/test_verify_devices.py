"""Which device's rules a program is judged by, and how the verdict says so."""

import subprocess
import sys

import pytest
from verify_support import ampfix, need, printed, probe, verifier, verify, write

from ampfix.errors import AmpfixError
from ampfix.verify.device import DeviceChoice


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def journal(*kinds):
    return [{"event": kind, "type": "cuda", "is_stand_in": True} for kind in kinds]


@pytest.mark.parametrize(
    ("request_", "events", "has_computed", "gpu", "again"),
    [
        ("auto", ["gpu-offered", "gpu-asked", "device"], True, "offered", False),
        ("auto", ["gpu-offered"], True, "hidden", False),
        ("auto", ["gpu-offered", "gpu-asked"], True, "hidden", True),
        ("auto", ["gpu-offered", "gpu-asked"], False, "offered", False),
        ("cuda", ["gpu-offered", "device"], True, "offered", False),
        ("cuda", ["gpu-offered"], True, "imposed", True),
        ("cuda", [], True, "offered", False),
        ("cpu", [], True, "hidden", False),
    ],
)
def test_the_first_run_settles_what_the_others_get(request_, events, has_computed, gpu, again):
    choice = DeviceChoice(request_)
    assert choice.learn(journal(*events), has_computed) == again
    assert (choice.gpu, choice.device.is_stand_in) == (gpu, "device" in events)


@pytest.mark.parametrize(("request_", "gpu"), [("auto", "offered"), ("cuda", "imposed")])
def test_a_program_keeps_apples_gpu_unless_cuda_is_asked_for(request_, gpu):
    choice = DeviceChoice(request_)
    events = [*journal("gpu-offered"), {"event": "device", "type": "mps", "is_stand_in": False}]
    assert choice.learn(events, True) == (request_ == "cuda")
    assert (choice.gpu, choice.device.type == "mps") == (gpu, request_ == "auto")


def test_a_later_run_does_not_change_the_device():
    choice = DeviceChoice("auto")
    choice.learn(journal("gpu-offered", "device"), False)
    assert not choice.learn(journal("gpu-offered", "gpu-asked"), True)
    assert (choice.gpu, choice.device.type) == ("offered", "cuda")


TRAIN = """
    import json
    import torch

    with torch.device("meta"):
        made = [torch.tensor([1.0]), torch.as_tensor([1.0]), torch.rand(1), torch.randn(1)]
    assert all(tensor.is_meta for tensor in made)
    print("asked:", json.dumps(torch.cuda.is_available()))
    device = {device}
    model = torch.nn.LazyLinear(64).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for x in torch.randn(4, 8, 4).to(device):
        with torch.autocast(device, dtype=torch.bfloat16):
            y = model(x)
            loss = y.square().mean()
            print("softmax:", json.dumps(str(y.softmax(1).dtype)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""
EITHER = '"cuda" if torch.cuda.is_available() else "cpu"'


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("device", "request_", "judged"),
    [('"cpu"', "auto", "cpu"), ('"cpu"', "cuda", "cuda")],
)
def test_every_run_follows_the_same_rules(tmp_path, device, request_, judged):
    need("torch")
    write(tmp_path, {"train.py": TRAIN.format(device=device)})
    with verifier(tmp_path, "train.py", steps=2, device=request_) as opened:
        reference = opened.reference({})
        verdict = opened.check({}, reference)
    assert verdict.ok, verdict.problems
    for run in (reference.run, verdict.run):
        assert (run.device.type, printed(run, "asked:")) == (judged, judged == "cuda")
    softmax = {"cpu": "torch.bfloat16", "cuda": "torch.float32"}[judged]
    assert printed(verdict.run, "softmax:") == softmax


@pytest.mark.frameworks
def test_the_report_names_the_stand_in_and_has_no_step_times(tmp_path):
    need("torch")
    write(tmp_path, {"train.py": TRAIN.format(device=EITHER)})
    report = verify(tmp_path, "--steps", "2", "--", "train.py")
    assert report["ok"] and report["device"] == {"type": "cuda", "stand_in": True}
    assert report["mixed"]["step_seconds"] is None
    assert any("No GPU was used" in note for note in report["notes"])


SPECTRUM = """
    import torch

    model = torch.nn.Linear(4, 6).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for x in torch.randn(4, 8, 4, device="cuda"):
        loss = torch.fft.rfft(model(x)).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


@pytest.mark.frameworks
def test_repair_mends_a_crash_of_cudas_alone_and_the_commit_names_the_device(tmp_path):
    need("torch")
    write(tmp_path, {"train.py": SPECTRUM})

    def git(*words):
        return subprocess.check_output(["git", *words], cwd=tmp_path, text=True)

    git("init", "-q")
    git("config", "user.name", "Test"), git("config", "user.email", "test@example.com")
    git("add", "."), git("commit", "-qm", "Train")
    options = ["--python", sys.executable, "--steps", "2", "--branch", "mixed"]
    done = ampfix(tmp_path, "repair", *options, "--", "train.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "rfft(model(x).float())" in git("show", "mixed:train.py")
    for text in (done.stdout, git("log", "-1", "--format=%B", "mixed")):
        assert "udged by CUDA's rules, on a stand-in for a GPU." in " ".join(text.split())
    assert "step time " not in done.stdout


@pytest.mark.frameworks
def test_a_triton_kernel_gets_no_verdict(tmp_path):
    need("torch")
    jit = "class JITFunction:\n    def __init__(self, fn):\n        self.fn = fn\n"
    launch = """
        import sys, torch
        sys.path.insert(0, "packages")
        from triton.runtime.jit import JITFunction

        @JITFunction
        def fused_add(x): ...

        fused_add.run(torch.ones(1).cuda())
    """
    write(tmp_path, {"train.py": launch, "packages/triton/runtime/jit.py": jit})
    with pytest.raises(AmpfixError, match=r"no verdict for CUDA.* the Triton kernel fused_add"):
        probe(tmp_path, "train.py")


@pytest.mark.frameworks
def test_a_torch_that_the_stand_in_does_not_fit_gets_no_verdict_once_the_gpu_is_used(tmp_path):
    need("torch")
    program = """
        import torch

        del torch._C._SetExcludeDispatchKeyGuard
        try:
            torch.ones(1).cuda()
        except BaseException:
            pass
    """
    write(tmp_path, {"train.py": program})
    with pytest.raises(AmpfixError, match=r"cannot be set up on torch 2\.\d+.*--device cpu"):
        probe(tmp_path, "train.py")
