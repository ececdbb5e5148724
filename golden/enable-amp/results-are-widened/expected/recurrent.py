import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported()


def to_float32(value):
    """Cast the half-precision tensors in a result of autocast to float32."""
    if isinstance(value, torch.Tensor):
        return value.float() if value.dtype in (torch.float16, torch.bfloat16) else value
    if isinstance(value, dict):
        for key in list(value):
            value[key] = to_float32(value[key])
    elif isinstance(value, (list, tuple)):
        return getattr(value, "_make", type(value))(map(to_float32, value))
    elif hasattr(value, "__dataclass_fields__") or isinstance(value, torch.distributions.Distribution):
        to_float32(getattr(value, "__dict__", None))
    return value


class Tagger:
    def __init__(self):
        self.device = torch.device("cpu")
        self.stem = nn.Linear(4, 4)
        self.cell, self.head, self.guesses = nn.LSTM(4, 8), nn.Linear(8, 1), []
        self.optimizer = torch.optim.SGD([*self.cell.parameters(), *self.head.parameters()], 0.1)

    def error(self, x, state):
        with torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=USE_AMP):
            out, state = self.cell(self.stem(x), state)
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
