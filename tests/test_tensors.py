"""The evaluator reads every record rightly, and agrees with the libraries on whole expressions."""

import ast
import subprocess
import sys

import pytest
from op_calls import call_text, first_operand, is_method_only
from support import workspace

from ampfix.analysis.frameworks.half import policy_dtypes, why_half
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.frameworks.torch.consumers import Usage
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.frameworks.torch.widths import categories, operand_widths, widths
from ampfix.analysis.library import ops
from ampfix.analysis.project import Repository
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.numbers import numbers
from ampfix.analysis.tensors.ranks import rank_of
from ampfix.analysis.values.flow import Use
from ampfix.overlay import Overlay
from ampfix.settings import Settings


def probes(source):
    """The argument of each `probe(...)`."""
    project = Repository(Overlay(workspace(source)), Settings())
    calls = (c for m in project.modules(project.mentioning("probe")) for c in m.all(ast.Call))
    found = [call.args[0] for call in calls if getattr(call.func, "id", "") == "probe"]
    return sorted(found, key=lambda node: node.lineno)


def printed(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout.splitlines()


def _calls(library):
    """Calls of each function, with the dtype that its record promises."""
    for op in (ops.parse(home, line) for home, line in ops.lines() if home.startswith(library)):
        is_told = any(not parameter.optional for parameter in op.having("dtype"))
        if op.constructor is not None or "Generator" in op.name or is_told:
            continue
        for dtype in ("float32", "float64", "int64") if first_operand(op) else ("float32",):
            if dtype not in op.refuses:
                for method in {is_method_only(op), is_method_only(op) or "method" in op.traits}:
                    text = call_text(op, dtype, method=method, callee=op.name)
                    yield text, op.result_dtype(dtype)


@pytest.mark.parametrize("library", ["numpy", "torch", "tensorflow", "keras"])
def test_a_call_has_the_dtype_in_its_record(library):
    expected, wrong = list(_calls(library)), {}
    for start in range(0, len(expected), 50):
        batch = dict(expected[start : start + 50])
        source = "import keras, numpy, tensorflow, torch, numpy as np, tensorflow as tf\n"
        nodes = probes(source + "".join(f"probe({call})\n" for call in batch))
        found = zip(batch, ({fact.dtype for fact in dtype_of(node)} for node in nodes), strict=True)
        wrong |= {call: dtypes for call, dtypes in found if dtypes != {batch[call]}}
    assert expected and not wrong


PRELUDE = """
import numpy as np, torch
import torch.nn.functional as F
f32, ids, spectrum = np.ones((2, 3), np.float32), np.arange(6), np.fft.fft(np.ones((2, 3)))
x, layer = torch.ones(2, 4), torch.nn.Linear(4, 4)
"""
DTYPES = {
    "np.clip(ids, 0, 2.5)": "float64",
    "np.dot(f32, 0.5)": "float64",
    "np.multiply(f32, 0.5)": "float32",
    "np.average(f32, axis=1, weights=[0.2, 0.3, 0.5])": "float64",
    "f32 * np.random.rand()": "float32",
    "f32 * np.random.rand(3)": "float64",
    "np.sqrt(np.ones(3, np.uint8))": "float16",
    "np.genfromtxt(['1', '2'])": "float64",
    "np.random.default_rng().integers(3, size=2)": "int64",
    "torch.tensor([1, 2.0])": "float32",
    "torch.arange(0, 1, 0.5)": "float32",
    "x * x.double().mean()": "float32",
    "x.mean() * x.double().mean()": "float64",
    "x.long() * x.double().mean()": "float64",
    "x.long().clamp(min=0.5)": "float32",
    "x.sort()[1]": "int64",
}
WIDTHS = {
    "layer(x) / torch.nn.Parameter(torch.tensor(0.07))": "half",
    "layer(x) + x": "float32",
    "layer(x).exp()": "half",
    "layer(x).prod()": "float32",
    "x.to(layer(x).dtype)": "half",
    "torch.addbmm(x, x[None], torch.ones(1, 4, 4))": "half",
    "torch.mv(x, x[0])": "float32",
    "F.mse_loss(layer(x), x)": "float32",
    "torch.nn.Sequential(layer, torch.nn.BatchNorm1d(4), torch.nn.ReLU())(x)": "half",
    "torch.nn.ReflectionPad1d(1)(layer(x))": "float32",
}
RANKS = {
    "x.sum((0, 1))": 0,
    "x.amax(1, keepdim=True)": 2,
    "x.max(1)[1]": 1,
    "torch.stack([x, x])": 3,
    "torch.cat([x, x])": 2,
    "torch.randint(3, (2, 2, 2))": 3,
    "F.one_hot(x.long())": 3,
    "np.expand_dims(ids, 0)": 2,
}
AUTOCAST = "with torch.autocast('cpu'):\n"


@pytest.mark.parametrize("expression", DTYPES)
def test_dtype(expression):
    [node] = probes(f"{PRELUDE}probe({expression})\n")
    assert {fact.dtype for fact in dtype_of(node)} == {DTYPES[expression]}


@pytest.mark.parametrize("expression", WIDTHS)
def test_width(expression):
    [node] = probes(f"{PRELUDE}{AUTOCAST}  probe({expression})\n")
    assert categories(widths(node)) == {WIDTHS[expression]}


@pytest.mark.parametrize("expression", RANKS)
def test_rank(expression):
    assert rank_of(*probes(f"{PRELUDE}probe({expression})\n")) == RANKS[expression]


@pytest.mark.frameworks
def test_the_libraries_agree():
    script = PRELUDE + "".join(f"print(({e}).dtype)\n" for e in DTYPES)
    script += "".join(f"print(({e}).ndim)\n" for e in RANKS)
    script += AUTOCAST + "".join(f"  print(({e}).dtype)\n" for e in WIDTHS)
    real = [line.removeprefix("torch.").replace("bfloat16", "half") for line in printed(script)]
    assert real == [*DTYPES.values(), *map(str, RANKS.values()), *WIDTHS.values()]


@pytest.mark.parametrize(
    "expression",
    ["np.genfromtxt(path, dtype=None)", "np.std(spectrum)", "np.linalg.norm(spectrum, axis=1)"],
)
def test_a_dtype_that_the_data_decide_is_unknown(expression):
    assert {fact.dtype for fact in dtype_of(*probes(f"{PRELUDE}probe({expression})\n"))} == {""}


@pytest.mark.parametrize(
    "expression", ["x.flatten(1)", "x.squeeze()", "np.array(ids, ndmin=3)", "x.sum(axes)"]
)
def test_a_rank_that_a_record_cannot_tell_is_unknown(expression):
    assert rank_of(*probes(f"{PRELUDE}probe({expression})\n")) is None


def test_why_half_answers_for_both_frameworks():
    body = "  probe(layer(x))\n  probe(layer(x) + unknown.bias)\n  probe(x.half())\n"
    product, mixed, cast = map(widths, probes(f"{PRELUDE}{AUTOCAST}{body}"))
    assert why_half(product, certain=True).dtypes == {"bfloat16"}
    assert why_half(mixed) and not why_half(mixed, certain=True)
    assert not why_half(cast) and why_half(cast, casts=["float16"])
    dense, ones = probes("probe(keras.layers.Dense(2)(inputs))\nprobe(tf.ones(2))\n")
    assert why_half(policy_dtypes(dense), certain=True) and not why_half(policy_dtypes(ones))


def test_only_operand_widths_takes_the_input_of_forward_for_half():
    network = "import torch\nclass Net(torch.nn.Module):\n  def forward(self, x):\n"
    values = "x * 2", "torch.ones(2).to(x.dtype)", "torch.ones(2).to(x.dtype) + x @ x"
    scaled, cast, residual = probes(network + "".join(f"    probe({v})\n" for v in values))
    assert [categories(widths(node, assume=True)) for node in (scaled, cast)] == [{"unknown"}] * 2
    assert not why_half(widths(residual, assume=True)).sure
    assert all(why_half(facts).sure for facts in operand_widths(scaled, cast, residual))


def test_cuda_autocast_interpolates_in_float32():
    body = "  probe(F.interpolate(layer(x), 2))\n"
    [node] = probes(f"{PRELUDE}with torch.autocast('cuda'):\n{body}")
    assert categories(widths(node)) == {"float32"}


def test_a_layer_that_is_made_under_autocast_is_no_half_tensor():
    [node] = probes(f"{PRELUDE}{AUTOCAST}  probe(torch.nn.Linear(2, 2))\n")
    assert categories(widths(node)) == {"unknown"}


def test_softmax_cross_entropy_converts_its_labels():
    logits = "keras.layers.Dense(2)(inputs)"
    [node] = probes(f"probe(tf.nn.softmax_cross_entropy_with_logits(tf.ones(2), {logits}))\n")
    assert precision(node, None).half and not precision(node, None).float32


def test_gamma_noise_is_float32():
    [node] = probes("probe(tf.random.gamma([3], 2.0))\n")
    assert precision(node, None).float32 is node


@pytest.mark.parametrize(
    ("mask", "usage"), [("np.zeros((4, 4))", Usage.FLOAT32), ("np.load('mask.npy')", Usage.INTEGER)]
)
def test_an_attention_mask_is_narrowed_only_if_it_is_float64(mask, usage):
    use = "F.scaled_dot_product_attention(x, x, x, attn_mask=mask)"
    [node] = probes(f"{PRELUDE}mask = torch.from_numpy({mask})\n{use}\nprobe(mask)\n")
    [made] = (n for n in node.scope.module.all(ast.Call) if "from_numpy" in ast.unparse(n.func))
    assert Roles([Use(made)]).first(usage)


def test_loops_reach_a_fixed_point():
    loop = "n = 2\nfor _ in r:\n  x = x.exp()\n  f32 = np.stack([f32])\n  n = float(n * 2)\n"
    same, growing, counter = probes(f"{PRELUDE}{loop}probe(x)\nprobe(f32)\nprobe(n)\n")
    assert (rank_of(same), rank_of(growing), numbers(counter)) == (2, None, (2.0,))
    assert not same.scope.module.solver.cut_off


def test_a_method_that_is_called_through_a_variable_is_unknown():
    [node] = probes(f"{PRELUDE}largest = x.max\nprobe(largest(1)[1])\n")
    assert ({fact.dtype for fact in dtype_of(node)}, rank_of(node)) == ({""}, None)
