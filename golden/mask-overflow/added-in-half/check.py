import torch

import net

padding = torch.tensor([[False, True], [True, True]])
with torch.autocast("cpu", dtype=torch.float16):
    found = net.weights(torch.full((2, 4), 5.0), torch.full((2, 4), -5.0), padding)
assert found.isfinite().all() and (found[:, 0, 0] == 1).all()
