from .small import make_net
