import torch

from nets.totals import Totals

assert Totals().double()(torch.rand(2, 3).double()).dtype == torch.float64
