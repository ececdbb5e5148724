import torch

from report import report

assert [str(a.dtype) for a in report(torch.randn(2, 5, 4))] == ["float32", "float32", "int64"]
