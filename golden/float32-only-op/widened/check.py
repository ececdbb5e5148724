import torch

import net

assert net.on_cpu(torch.nn.Linear(3, 3), torch.randn(3, 3)).dtype == torch.float32
