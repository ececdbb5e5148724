import torch

scaler = torch.cuda.amp.GradScaler()
scales = isinstance(scaler, torch.cuda.amp.GradScaler)
