from torch import amp

scaler = amp.GradScaler("cuda", enabled=False)
