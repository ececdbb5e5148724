import torch

from pool import pool

points = torch.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
scores = torch.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]])
assert pool(points, scores).tolist() == [[6.0, 8.0], [3.0, 4.0]]
