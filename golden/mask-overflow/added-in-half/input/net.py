import torch


def weights(q, k, padding):
    scores = q @ k.T
    bias = torch.zeros_like(scores)
    bias.masked_fill_(padding, -1e9)
    first = scores + bias
    second = scores + padding.type_as(scores) * -1e9
    scores += padding.float() * -1e9
    return torch.stack([first, second, scores]).softmax(-1)
