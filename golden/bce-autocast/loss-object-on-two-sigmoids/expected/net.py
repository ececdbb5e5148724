import torch
from torch import nn


criterion = nn.BCEWithLogitsLoss(reduction="sum")


def critic_loss(critic, real, fake):
    with torch.autocast(real.device.type):
        raw_logits = critic(real)
        raw_logits2 = critic(fake)
        on_fake = torch.sigmoid(raw_logits2)
        loss = criterion(raw_logits.view(-1), torch.ones(4, device=real.device))
        loss = loss + criterion(raw_logits2, torch.zeros_like(on_fake))
    return loss, on_fake.mean()
