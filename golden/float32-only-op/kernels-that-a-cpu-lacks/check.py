import torch

import scores

assert scores.quantiles(torch.eye(4)).isfinite().all()
try:
    scores.agreement(torch.eye(4))
except RuntimeError:
    pass
else:
    raise AssertionError("the reported hazard should still be there")
