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


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.lstm, self.head = nn.Linear(2, 4), nn.LSTM(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        x = self.stem(x)
        first = x[:1].contiguous()
        out, _ = in_float32(self.lstm)(x=x, hx=(first, first))
        return self.head(out)


input = None
device = torch.device("cuda")
model = Tagger().to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        loss = model(torch.randn(4, 3, 2, device=device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
