import torch
from torch.cuda import amp

scaler = torch.amp.GradScaler("cuda")
context = [amp.autocast]
