import torch

import graphs
from ampfix.verify.probe.cuda import standin

standin.install()
x = torch.eye(4).cuda()
graphs.fenced(x), graphs.pooled(x), graphs.histogram(x), graphs.factor(x), graphs.quantile(x)
assert graphs.propagate(x).dtype == torch.float32
try:
    graphs.components(x)
except RuntimeError:
    pass
else:
    raise AssertionError("components ran")
