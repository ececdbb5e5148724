import torch

layer = torch.nn.Linear(2, 1, dtype=torch.float64)
result = layer(torch.ones(1, 2, dtype=torch.float64))
