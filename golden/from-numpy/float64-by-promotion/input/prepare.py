import numpy as np
import torch

pixels = np.zeros((2, 3), dtype=np.uint8)
signal = np.ones((2, 3), dtype=np.float32)

scaled = torch.from_numpy(pixels / 255)
centred = torch.as_tensor(signal - np.array([0.5, 0.4, 0.3]))
noisy = torch.from_numpy(signal + np.random.normal(size=(2, 3)))
one_hot = torch.asarray(np.eye(3)[[0, 2]])
