import torch

import replay

assert replay.step(torch.ones(1, 2)).isfinite()
