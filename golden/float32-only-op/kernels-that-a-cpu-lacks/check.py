import torch

import scores

for function in (scores.quantiles, scores.agreement):
    try:
        function(torch.eye(4))
    except RuntimeError:
        continue
    raise AssertionError(f"{function} ran")
