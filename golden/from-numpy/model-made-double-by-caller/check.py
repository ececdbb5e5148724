import torch

from main import curve

assert curve.dtype == torch.float64
