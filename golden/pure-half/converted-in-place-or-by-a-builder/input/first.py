import torch

from nets import small

net = small()
optimizer = torch.optim.SGD([{"params": net.parameters()}], lr=0.1)
