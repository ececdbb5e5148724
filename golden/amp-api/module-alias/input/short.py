from torch.cuda import amp

scaler = amp.GradScaler(enabled=False)
