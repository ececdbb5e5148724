import torch

scores = torch.rand(4, 3)
best = scores.argmax(dim=1)
tally = torch.zeros(3).scatter_add_(0, best, torch.ones(4))
kept = scores.gather(1, scores.argmax(dim=1, keepdim=True))
viewed = scores.gather(1, best.view(-1, 1))
