import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import net

# Fake CUDA tensors follow CUDA's autocast policy with no GPU.
torch.cuda.amp.common.amp_definitely_not_available = lambda: False
torch.cuda.is_available = lambda: True
with FakeTensorMode():
    x = torch.randn(3, 3, device="cuda")
    inverse, spectrum = net.whiten(lambda rows: rows @ x, x)
assert (inverse.dtype, spectrum.dtype) == (torch.float32, torch.complex64)
