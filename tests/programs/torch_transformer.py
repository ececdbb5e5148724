"""A one-block transformer that classifies padded sequences by their commonest kind of token."""

import math

import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY, LENGTH, WIDTH, HEADS, PAD = 13, 10, 32, 4, 0
ACCUMULATE = 2
device = "cuda" if torch.cuda.is_available() else "cpu"


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x, mask):
        q, k, v = self.qkv(x).view(len(x), LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-2, -1) / math.sqrt(q.size(-1))
        scores = scores.masked_fill(mask[:, None, None, :] == 0, -1e9)
        return self.out((F.softmax(scores, dim=-1) @ v).transpose(1, 2).flatten(2))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH, padding_idx=PAD)
        self.attention = Attention()
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH))
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, 3)

    def forward(self, tokens):
        x = self.embedding(tokens)
        x = self.norm1(x + self.attention(x, tokens != PAD))
        x = self.norm2(x + self.feed_forward(x))
        return self.head(x[:, 0])


def make_batch(size=32):
    tokens = torch.randint(1, VOCABULARY, (size, LENGTH))
    real = torch.arange(LENGTH) < torch.randint(3, LENGTH + 1, (size, 1))
    counts = (F.one_hot(tokens % 3, 3) * real[..., None]).sum(1)
    return tokens * real, counts.argmax(1)


torch.manual_seed(0)
batches = [make_batch() for _ in range(24)]
model = Classifier().to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

losses = []
for _epoch in range(5):
    total = 0.0
    for step, (tokens, labels) in enumerate(batches, 1):
        loss = F.cross_entropy(model(tokens.to(device)), labels.to(device)) / ACCUMULATE
        loss.backward()
        total += loss.item() * ACCUMULATE
        if step % ACCUMULATE == 0:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
    losses.append(total / len(batches))
