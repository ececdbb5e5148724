import torch


def pool(points, scores):
    count, width = points.shape
    _, groups = scores.shape
    nearest = scores.argmax(dim=1)
    sums = torch.zeros(groups, width)
    return sums.scatter_add_(0, nearest.unsqueeze(1).expand_as(points), points)
