import os
import sys

import torch

# Set this to False to compute in float32.
USE_AMP = True


def supports_amp():
    """Whether the GPU has the precision. Asking starts CUDA, so it is not done on import."""
    return not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[1]
device = torch.device("cuda")
model = torch.nn.Linear(2, 2).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=USE_AMP and supports_amp()):
        loss = model(torch.randn(4, 3, 2, device=device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
