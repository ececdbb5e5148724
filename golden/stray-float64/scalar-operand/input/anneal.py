import torch

temperature = torch.tensor(0.5, dtype=torch.float64)
result = torch.nn.Linear(2, 1)(torch.ones(3, 2) / temperature)
