import torch

from points import Points

clouds, kinds, names = next(iter(torch.utils.data.DataLoader(Points(), batch_size=2)))
loss = torch.nn.functional.cross_entropy(torch.nn.Linear(3, 2)(clouds), kinds)
