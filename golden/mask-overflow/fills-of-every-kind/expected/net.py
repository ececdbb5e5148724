import torch

import limits
from limits import FAR


def weights(q, k, keep):
    s = torch.bmm(q, k.mT)
    floor = torch.tensor(-1e12).to(s.device)
    filled = [
        torch.where(keep, s, max(limits.NEG, torch.finfo(s.dtype).min)),
        torch.where(keep, s, max(-9e15, torch.finfo(s.dtype).min) * torch.ones_like(s)),
        torch.where(keep, s, torch.full_like(s, fill_value=max(-FAR, torch.finfo(s.dtype).min))),
        torch.where(keep, s, floor.clamp(min=torch.finfo(s.dtype).min)),
        (s / 2).masked_fill(~keep, max(torch.finfo(torch.float32).min, torch.finfo(s.dtype).min)),
        s.clamp(min=max(-1e5, torch.finfo(s.dtype).min)),
        -s.masked_fill(~keep, min(FAR, torch.finfo(s.dtype).max)).amin(-1, keepdim=True).expand_as(s),
    ]
    return torch.stack(filled).softmax(-1)
