"""Classify noisy patterns with a small convolutional network."""

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.hidden = nn.Linear(8 * 4 * 4, 32)
        self.head = nn.Linear(32, 4)

    def forward(self, x):
        return self.head(torch.relu(self.hidden(self.features(x).flatten(1))))


def make_loader(count=768):
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(4, 1, 8, 8))
    labels = rng.integers(4, size=count)
    images = (patterns[labels] + 2.5 * rng.normal(size=(count, 1, 8, 8))).astype("float32")
    return DataLoader(TensorDataset(torch.from_numpy(images), torch.from_numpy(labels)), 32)


def train_epoch(model, loader, optimizer, criterion, device):
    model.train()
    total, confidences = 0.0, []
    for images, labels in loader:
        images, labels = images.to(device), labels.to(device)
        optimizer.zero_grad()
        logits = model(images)
        loss = criterion(logits, labels)
        loss.backward()
        optimizer.step()
        total += loss.item()
        confidences.append(logits.softmax(1).detach().cpu().numpy())
    print(f"confidence {np.concatenate(confidences).max(1).mean():.2f}")
    return total / len(loader)


if __name__ == "__main__":
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    loader = make_loader()
    model = Net().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03)
    criterion = nn.CrossEntropyLoss()
    losses = [train_epoch(model, loader, optimizer, criterion, device) for _ in range(6)]
