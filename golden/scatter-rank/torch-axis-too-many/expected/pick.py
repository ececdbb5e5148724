import torch

scores = torch.tensor([[1.0, 3.0], [4.0, 2.0]])


def one_hot():
    best = scores.argmax(1, keepdim=True)
    return torch.zeros(2, 2).scatter_(1, best, 1.0)


def chosen(actions):
    column = actions.view(-1, 1)
    return scores.gather(1, column.long())


def counts(classes):
    return torch.zeros(3).scatter_add_(0, classes.view(-1, 1).squeeze(-1), torch.ones(4, 1).squeeze(-1))
