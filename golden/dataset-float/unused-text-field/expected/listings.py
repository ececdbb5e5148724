import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Listings(Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, i):
        row = self.rows[i]
        return {
            "name": row["name"],
            "district": int(row["district"]),
            "size": torch.as_tensor(np.array([float(row["area"]) / 100, float(row["rooms"])]), dtype=torch.float32),
            "price": torch.as_tensor(float(row["price"]), dtype=torch.float32),
        }


def fit(rows):
    by_size = nn.Linear(2, 1)
    by_district = nn.Embedding(5, 1)
    optimizer = torch.optim.SGD([*by_size.parameters(), *by_district.parameters()], lr=0.01)
    criterion = nn.HuberLoss()
    for batch in DataLoader(Listings(rows), batch_size=2):
        optimizer.zero_grad()
        estimate = by_size(batch["size"]) + by_district(batch["district"])
        loss = criterion(estimate.squeeze(1), batch["price"])
        loss.backward()
        optimizer.step()
    return loss
