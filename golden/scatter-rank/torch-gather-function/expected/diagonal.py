import torch

table = torch.rand(3, 5)
columns = torch.arange(3)
picked = torch.gather(table, dim=-1, index=columns.unsqueeze(1)).squeeze(1)
