import torch


class Pool(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return torch.ops.own.pool(x)

    @staticmethod
    def backward(context, slope):
        return slope
