import torch

import net

scaled, logs = net.guarded(torch.nn.Linear(2, 2, bias=False), torch.zeros(2, 2))
assert scaled.isnan().all() and logs.isinf().all()
