import torch

from whiten import predict

assert predict(torch.rand(3, 2)).dtype == torch.float32
