import torch
import torch.nn.functional as F
from torch import nn

layer = nn.Linear(4, 4)
edges = torch.eye(4).to_sparse()


def propagate(x):
    with torch.autocast("cuda"):
        with torch.autocast("cuda", enabled=False):
            return torch.sparse.mm(edges.float(), x.float())


def components(x):
    with torch.autocast("cuda"):
        return torch.pca_lowrank(x)


def histogram(x):
    with torch.autocast("cuda"):
        return torch.histc(layer(x).float())


def factor(x):
    with torch.autocast("cuda"):
        return torch.linalg.lu_factor(layer(x).float())


def quantile(x):
    with torch.autocast("cuda"):
        return torch.special.ndtri(layer(x).sigmoid().float())


def fenced(x):
    with torch.autocast("cuda"):
        hidden = layer(x)
        with torch.autocast("cuda", enabled=False):
            return torch.spmm(edges, hidden.float())


def pooled(x):
    with torch.autocast("cuda"):
        return F.avg_pool3d(layer(x).expand(1, 4, 4, 4), 2)
