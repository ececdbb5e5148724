import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


def to_float32(value):
    """Cast the half-precision tensors in a result of autocast to float32."""
    if isinstance(value, torch.Tensor):
        return value.float() if value.dtype in (torch.float16, torch.bfloat16) else value
    if isinstance(value, dict):
        for key in list(value):
            value[key] = to_float32(value[key])
    elif isinstance(value, (list, tuple)):
        return getattr(value, "_make", type(value))(map(to_float32, value))
    elif (
        hasattr(value, "__dataclass_fields__")
        or isinstance(value, torch.distributions.Distribution)
        or type(value).__name__.endswith("Namespace")
    ):
        to_float32(getattr(value, "__dict__", None))
    return value


def in_float32(layer):
    """A recurrent layer with autocast off, since cuDNN would run it in float16, unscaled."""
    if not isinstance(layer, torch.nn.RNNBase):
        return layer

    def call(x, hx=None):
        dtype = layer.weight_ih_l0.dtype
        if hx is not None:
            hx = hx.to(dtype) if torch.is_tensor(hx) else tuple(h.to(dtype) for h in hx)
        with torch.autocast(layer.weight_ih_l0.device.type, enabled=False):
            return layer(x.to(dtype), hx)

    return call


class Tagger:
    def __init__(self):
        self.device = torch.device("cpu")
        self.stem = nn.Linear(4, 4)
        self.cell, self.head, self.guesses = nn.LSTM(4, 8), nn.Linear(8, 1), []
        self.optimizer = torch.optim.SGD([*self.cell.parameters(), *self.head.parameters()], 0.1)

    def error(self, x, state):
        with torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=USE_AMP):
            out, state = in_float32(self.cell)(self.stem(x), state)
            guess = self.head(out)
        state = to_float32(state)
        guess = guess.float()
        self.guesses.extend(guess.detach())
        return nn.functional.mse_loss(guess, x[:, :1]), state

    def fit(self, state=None):
        for x in torch.randn(3, 5, 4):
            loss, state = self.error(x, state)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            state = [part.detach() for part in state]
        return state


tagger = Tagger()
state = tagger.fit()
