import torch


class Pool(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(context, x):
        return torch.ops.own.pool(x)

    @staticmethod
    def backward(context, slope):
        return slope
