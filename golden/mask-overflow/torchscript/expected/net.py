import torch


@torch.jit.script
def weights(q, k, padding):
    scores = torch.matmul(q, k.t())
    return scores.masked_fill(padding, -65504.0 if scores.dtype == torch.float16 else -1e9).softmax(-1)
