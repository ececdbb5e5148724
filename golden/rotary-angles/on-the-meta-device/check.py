import torch
from nets import SHAPE, Rotary

assert SHAPE == (600, 2)
wanted = Rotary()(torch.arange(600))
with torch.autocast("cpu"):
    assert torch.equal(Rotary()(torch.arange(600)).float(), wanted)
