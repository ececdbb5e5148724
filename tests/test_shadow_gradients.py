"""The test of the instrument: shadow gradients are those of a true float32 pass.

The weights are rounded first, since shadows start at the rounded weights. The activations are
smooth, since a ReLU's gate and a pooling's choice follow the real run.
"""

import math

import pytest
from verify_support import need, printed, shadowed, verifier, write

pytestmark = pytest.mark.frameworks

DECODERS = "gpt2 llama mistral qwen2 gemma phi gpt_neox gptj opt bloom falcon olmo".split()  # noqa: SIM905
ENCODERS = "bert roberta distilbert albert electra".split()  # noqa: SIM905
PLAIN = "mlp conv_batch_norm u_net lstm gru encoder checkpointed in_place fourier".split()  # noqa: SIM905
PROGRAM = f"""
    import json
    import torch, transformers
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    class Calls(nn.Module):
        def __init__(self, function, *layers):
            super().__init__()
            self.function, self.layers = function, nn.ModuleList(layers)

        def forward(self, x):
            return self.function(x, *self.layers)

    def in_place(x, first, second):
        h = first(x)
        whole = h.new_zeros(4, 8, 16)
        whole[..., :8] = h
        whole[..., 8:].add_(h.transpose(1, 2)).mul_(0.3)
        return second(whole)

    def fourier(x, first, second):
        spectrum = torch.fft.rfft(first(x).float())
        return second(torch.view_as_real(spectrum * spectrum.conj().roll(1, -1)).flatten(-2))

    def u_net(x, down, norm, up):
        return torch.cat([x, up(norm(down(x)).tanh())], 1)

    def linear(inputs=8):
        return nn.Linear(inputs, 8)

    PLAIN = dict(
        mlp=nn.Sequential(linear(), nn.GELU(), nn.LayerNorm(8), linear()),
        conv_batch_norm=nn.Sequential(
            nn.Conv1d(8, 8, 3), nn.BatchNorm1d(8), nn.SiLU(), nn.AvgPool1d(2), nn.Conv1d(8, 8, 1)
        ),
        u_net=Calls(u_net, nn.Conv1d(8, 8, 2), nn.GroupNorm(2, 8), nn.ConvTranspose1d(8, 8, 2)),
        lstm=Calls(lambda x, a, b: b(a(x)[0]), nn.LSTM(8, 8), linear()),
        gru=Calls(lambda x, a, b: b(a(x)[0]), nn.GRU(8, 8), linear()),
        encoder=nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu"), linear()),
        checkpointed=Calls(
            lambda x, a, b: checkpoint(b, a(x).tanh(), use_reentrant=False), linear(), linear()
        ),
        in_place=Calls(in_place, linear(), linear(16)),
        fourier=Calls(fourier, linear(), linear(10)),
    )

    def pretrained_kind(name, kind):
        config = transformers.AutoConfig.for_model(name)
        sizes = dict(
            vocab_size=50, hidden_size=16, intermediate_size=32, num_hidden_layers=2, head_dim=8,
            num_attention_heads=2, num_key_value_heads=2, embedding_size=16, hidden_dim=32,
            ffn_dim=32, word_embed_proj_dim=16, rotary_dim=4, activation_function="gelu",
            pad_token_id=0, bos_token_id=1, eos_token_id=2, ffn_hidden_size=32,
        )
        for key, value in sizes.items():
            if hasattr(config, key) and not isinstance(getattr(type(config), key, 0), property):
                setattr(config, key, value)
        return kind.from_config(config).eval()

    ids, x = torch.randint(3, 50, (2, 8)), torch.randn(4, 8, 8)
    models = {{n: pretrained_kind(n, transformers.AutoModelForCausalLM) for n in {DECODERS}}}
    models |= {{n: pretrained_kind(n, transformers.AutoModelForMaskedLM) for n in {ENCODERS}}}
    torch.backends.mkldnn.enabled = False  # Some CPUs have no LSTM in bfloat16 there.
    lengths = []
    for name, model in (models | PLAIN).items():
        weights = list(model.parameters())
        optimizer = torch.optim.SGD(weights, lr=0.1)
        for weight in weights:
            weight.data = torch.tensor(weight.bfloat16().tolist())

        def loss():
            return (model(x) - 1).square().mean() if name in PLAIN else model(ids, labels=ids).loss

        with torch.autocast("cpu", torch.bfloat16):
            mixed = loss()
        mixed.backward()
        true = torch.autograd.grad(loss(), weights, allow_unused=True)
        pairs = [(w.grad.flatten(), g.flatten()) for w, g in zip(weights, true) if g is not None]
        real, true = (torch.cat(side) for side in zip(*pairs))
        lengths.append([(real - true).norm().item(), true.norm().item()])
        optimizer.step()
    print("lengths", json.dumps(lengths))
"""
NAMES = [*DECODERS, *ENCODERS, *PLAIN]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need("torch", "transformers")
    folder = tmp_path_factory.mktemp("architectures")
    write(folder, {"train.py": PROGRAM})
    with verifier(folder, "train.py", steps=1000) as opened:
        run = shadowed(opened)
    assert (run.crash, run.shadows.operators_left_out) == (None, ()), run.printed
    return run


@pytest.mark.parametrize("name", NAMES)
def test_the_shadow_gradients_are_those_of_a_true_float32_pass(run, name):
    """They are as long, and as far from the real ones."""
    layers = run.shadows.gradients[NAMES.index(name)].layers.values()
    error, expected = (math.hypot(*lengths) for lengths in zip(*layers, strict=True))
    true_error, true = printed(run, "lengths")[NAMES.index(name)]
    assert true_error > 1e-4 * true
    assert error == pytest.approx(true_error, rel=2e-3)
    assert expected == pytest.approx(true, rel=1e-5)
