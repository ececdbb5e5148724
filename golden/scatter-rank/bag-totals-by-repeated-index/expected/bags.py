import torch


def bag_totals(sizes):
    items = torch.rand(int(sizes.sum()), 3)
    bag = torch.repeat_interleave(torch.arange(len(sizes)), sizes)
    return items, torch.zeros(len(sizes), 3).scatter_add(0, bag.unsqueeze(1).expand_as(items), items)
