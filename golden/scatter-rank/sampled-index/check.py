import torch

import main

scores = torch.tensor([[0.0, 99.0], [98.0, 0.0]])
assert main.f(scores).tolist() == [99.0, 98.0]
