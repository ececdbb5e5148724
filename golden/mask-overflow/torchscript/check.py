import torch

import net

x = torch.randn(2, 4).half()
assert net.weights(x, x, torch.ones(2, 2, dtype=torch.bool)).isfinite().all()
