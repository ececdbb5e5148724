import numpy as np
import torch

state = torch.FloatTensor(torch.from_numpy(np.ones(3)))
