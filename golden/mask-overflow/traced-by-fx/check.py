import torch
from export import graph, net

x, padding = torch.randn(2, 4, 4), torch.ones(4, 4).triu().bool()
scores = net.query(x) @ x.transpose(1, 2)
wanted = scores.masked_fill(padding, -1e9).softmax(-1)
assert all(torch.equal(weights, wanted) for weights in graph(x, padding))
assert torch.equal(torch.jit.script(graph)(x, padding), net(x, padding))
for module in (net, graph):
    with torch.autocast("cpu", dtype=torch.float16):
        assert module(x, padding).isfinite().all()
assert net.to("meta")(x.to("meta"), padding.to("meta")).is_meta
