import torch

similarity = torch.rand(4, 4)
order = torch.arange(4)
picked = similarity.gather(0, order)
