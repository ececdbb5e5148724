import numpy as np
import torch

import config


def prepare(model, dtype):
    return model.to(dtype)


model = prepare(torch.nn.Linear(4, 1), config.DTYPE)
scores = model(torch.from_numpy(np.random.rand(2, 4)))
