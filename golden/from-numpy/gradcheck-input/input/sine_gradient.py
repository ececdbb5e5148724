import numpy as np
import torch

point = torch.from_numpy(np.random.rand(3)).requires_grad_()
agrees = torch.autograd.gradcheck(torch.sin, (point,))
