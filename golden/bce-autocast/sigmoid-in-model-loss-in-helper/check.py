import torch
from torch._subclasses.fake_tensor import FakeTensorMode

# Fake CUDA tensors follow CUDA's autocast policy with no GPU.
torch.cuda.amp.common.amp_definitely_not_available = lambda: False
torch.cuda.is_available = lambda: True

# Initialising a fake CUDA weight needs a real device.
torch.nn.Linear.reset_parameters = lambda _self: None

import net

with FakeTensorMode():
    model, seen = net.build("cuda").requires_grad_(False), []
    model.register_forward_hook(lambda _m, _i, out: seen.append(out.dtype))
    loss = net.both(model, torch.randn(4, 3, device="cuda"), torch.rand(4, 1, device="cuda"))
assert loss.dtype == torch.float32 and seen == [torch.float16] * 3
