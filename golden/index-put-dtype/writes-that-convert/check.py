import torch

import net

mask = torch.tensor([True, False, True])
assert net.run(torch.nn.Linear(4, 4), torch.randn(3, 4), mask).dtype == torch.float32
