import os

import torch
from accelerate import Accelerator


def load_any_state(accelerator, *args, **kwargs):
    """A checkpoint of a float32 run holds no scaler, for which Accelerate would raise."""
    scaler = accelerator.scaler
    try:
        return accelerator.load_state(*args, **kwargs)
    except FileNotFoundError as error:
        if "scaler.pt" not in str(error):
            raise
        accelerator.scaler = None
        return accelerator.load_state(*args, **kwargs)
    finally:
        accelerator.scaler = scaler


accelerator = Accelerator(mixed_precision="fp16")
model = torch.nn.Sequential(torch.nn.Linear(2, 1))
model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters()))
if os.path.exists("run"):
    load_any_state(accelerator, "run")
for x in torch.randn(2, 4, 2, device=accelerator.device):
    optimizer.zero_grad()
    accelerator.backward(0.01 * model(x).mean())
    optimizer.step()
accelerator.save_state("run")
