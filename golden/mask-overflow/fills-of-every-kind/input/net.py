import torch

import limits
from limits import FAR


def weights(q, k, keep):
    s = torch.bmm(q, k.mT)
    floor = torch.tensor(-1e12).to(s.device)
    filled = [
        torch.where(keep, s, limits.NEG),
        torch.where(keep, s, -9e15 * torch.ones_like(s)),
        torch.where(keep, s, torch.full_like(s, fill_value=-FAR)),
        torch.where(keep, s, floor),
        (s / 2).masked_fill(~keep, torch.finfo(torch.float32).min),
        s.clamp(min=-1e5),
        -s.masked_fill(~keep, FAR).amin(-1, keepdim=True).expand_as(s),
    ]
    return torch.stack(filled).softmax(-1)
