import torch


class Project(torch.autograd.Function):
    @staticmethod
    def forward(x, weight):
        return x @ weight

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, upstream):
        x, weight = ctx.saved_tensors
        return upstream @ weight.T, x.T @ upstream


class Custom(torch.nn.Linear):
    def forward(self, x):
        return Project.apply(x, self.weight)


def plain():
    return torch.nn.Linear(2, 2)
