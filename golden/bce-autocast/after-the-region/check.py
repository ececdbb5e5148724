import torch

import net

model = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Sigmoid())
assert net.loss_of(model, torch.randn(4, 3), torch.rand(4, 1)).dtype == torch.float32
