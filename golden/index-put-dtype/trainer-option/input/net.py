import torch
from torch import nn
from transformers import Trainer, TrainingArguments


class Patched(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(9, 4)
        self.project = nn.Linear(6, 4)

    def forward(self, ids, patches):
        embedded = self.words(ids).clone()
        embedded[ids == 0] = self.project(patches)
        return embedded


Trainer(Patched(), TrainingArguments("out", bf16=True)).train()
