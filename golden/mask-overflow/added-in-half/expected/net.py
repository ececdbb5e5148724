import torch


def weights(q, k, padding):
    scores = q @ k.T
    bias = torch.zeros_like(scores)
    bias.masked_fill_(padding, -3e4 if bias.dtype == torch.float16 else -1e9)
    first = scores + bias
    second = scores + padding.type_as(scores) * (-3e4 if scores.dtype == torch.float16 else -1e9)
    scores += padding.float() * (-3e4 if scores.dtype == torch.float16 else -1e9)
    return torch.stack([first, second, scores]).softmax(-1)
