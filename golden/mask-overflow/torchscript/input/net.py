import torch


@torch.jit.script
def weights(q, k, padding):
    scores = torch.matmul(q, k.t())
    return scores.masked_fill(padding, -1e9).softmax(-1)
