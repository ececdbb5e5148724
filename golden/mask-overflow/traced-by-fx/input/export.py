from torch.fx import symbolic_trace as trace

from nets import Attention

net = Attention()
graph = trace(net)
