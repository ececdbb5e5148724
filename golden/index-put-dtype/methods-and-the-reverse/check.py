import torch

import net

out = net.run(torch.randn(3, 4), torch.tensor([0, 1, 0]), torch.tensor([True, False, False]))
assert out.dtype == torch.float32 and out.abs().sum() > 0
