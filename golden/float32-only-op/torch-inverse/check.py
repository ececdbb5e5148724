import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import net

# Fake CUDA tensors follow CUDA's autocast policy with no GPU.
torch.cuda.amp.common.amp_definitely_not_available = lambda: False
torch.cuda.is_available = lambda: True
with FakeTensorMode():
    try:
        x = torch.randn(3, 3, device="cuda")
        net.whiten(lambda rows: rows @ x, x)
    except RuntimeError as error:
        assert "Low precision" in str(error)
    else:
        raise AssertionError("the hazard should still be there")
