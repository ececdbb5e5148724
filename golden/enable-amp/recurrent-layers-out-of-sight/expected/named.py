import torch
from torch import nn

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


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


class Net(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn = getattr(nn, kind)(2, 2)

    def forward(self, x):
        return in_float32(self.rnn)(x)[0]


model = Net("GRU")
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(2, 4, 2):
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        loss = model(x).mean()
    loss.backward()
    optimizer.step()
