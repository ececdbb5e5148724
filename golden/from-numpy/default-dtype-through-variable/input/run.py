import numpy as np
import torch

from core.agent import act

precision = torch.float64
torch.set_default_dtype(precision)
act(torch.nn.Linear(3, 2), np.zeros(3))
