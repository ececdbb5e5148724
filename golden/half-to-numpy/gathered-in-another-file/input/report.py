import numpy as np
import torch

from net import Scorer, run


def report(batches):
    model, kept = Scorer(), []
    for x in batches:
        scores, best = run(model, x)
        kept.append(scores.softmax(1).cpu())
    return torch.cat(kept).numpy(), np.asarray(scores.cpu()), best.numpy()
