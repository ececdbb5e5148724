import torch

from mixers import Blend, Spectrum

# CPU autocast would widen the transform's input. With it off, the input stays half, as on CUDA.
for model, autocast in ((Blend(), True), (Spectrum(), False)):
    model(torch.ones(4))
    try:
        with torch.autocast("cpu", enabled=autocast):
            model(torch.ones(4).bfloat16())
    except RuntimeError:
        continue
    raise AssertionError(f"{model} ran")
