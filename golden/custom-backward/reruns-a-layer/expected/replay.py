import torch


class Replay(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda" if torch.cuda.is_available() else "cpu")
    def forward(ctx, block, x):
        ctx.block, ctx.x = block, x
        return block(x)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda" if torch.cuda.is_available() else "cpu")
    def backward(ctx, upstream):
        x = ctx.x.detach().requires_grad_()
        with torch.enable_grad():
            y = ctx.block(x)
        y.backward(upstream)
        return None, x.grad


def step(x):
    first, second = torch.nn.Linear(2, 2).to(x.device), torch.nn.Linear(2, 2).to(x.device)
    with torch.autocast(x.device.type, dtype=torch.bfloat16):
        loss = Replay.apply(second, first(x)).float().sum()
    loss.backward()
    return loss
