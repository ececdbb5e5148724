import numpy as np
import torch

from smoke import first_loss

np.save("x.npy", np.ones((4, 3)))
np.save("y.npy", np.array([0, 1, 1, 0]))
assert first_loss(".").dtype == torch.float32
