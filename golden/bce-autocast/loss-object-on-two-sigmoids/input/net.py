import torch
from torch import nn


criterion = nn.BCELoss(reduction="sum")


def critic_loss(critic, real, fake):
    with torch.autocast(real.device.type):
        on_real = critic(real).sigmoid()
        on_fake = torch.sigmoid(critic(fake))
        loss = criterion(on_real.view(-1), torch.ones(4, device=real.device))
        loss = loss + criterion(on_fake, torch.zeros_like(on_fake))
    return loss, on_fake.mean()
