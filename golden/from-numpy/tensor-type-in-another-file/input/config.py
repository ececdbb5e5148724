import torch
class Cfg:
    dtype = torch.cuda.DoubleTensor if torch.cuda.is_available() else torch.DoubleTensor
