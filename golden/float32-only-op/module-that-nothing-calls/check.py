import torch

from mixers import Blend, Spectrum

# CPU autocast would widen the transform's input. With it off, the input stays half, as on CUDA.
assert Spectrum()(torch.ones(4).bfloat16()).tolist() == [4, 0, 0]
Blend()(torch.ones(4))
try:
    with torch.autocast("cpu"):
        Blend()(torch.ones(4))
except RuntimeError:
    pass
else:
    raise AssertionError("the reported hazard should still be there")
