import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
from torchvision.utils import save_image
import matplotlib.pyplot as plt
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2)).cuda()
opt = torch.optim.Adam(model.parameters())
for x, y in dl:
    with torch.autocast("cuda", dtype=torch.bfloat16):
        out = model(x)
        loss = F.mse_loss(out, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    r2 = r2_score(y.cpu(), out.detach().cpu())
    plt.imshow(out.detach().cpu())
