import numpy as np
import torch
from torch import nn

decoder = nn.Linear(3, 2)
code = torch.tensor(np.zeros(3), requires_grad=True, dtype=torch.float32)
shift = torch.from_numpy(np.linspace(0, 1, 3)).float().requires_grad_()
optimizer = torch.optim.SGD([code, shift], lr=0.1)
decoder(code + shift).sum().backward()
optimizer.step()
