import torch

import graphs
from ampfix.verify.probe.cuda import standin

standin.install()
x = torch.eye(4).cuda()
graphs.fenced(x), graphs.pooled(x), graphs.histogram(x), graphs.factor(x), graphs.quantile(x)
for name in ("propagate", "components"):
    try:
        getattr(graphs, name)(x)
    except RuntimeError:
        continue
    raise AssertionError(f"{name} ran")
