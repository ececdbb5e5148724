import numpy as np
import pandas as pd
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import Dataset, DataLoader, TensorDataset
from sklearn.utils.class_weight import compute_class_weight
cw = compute_class_weight("balanced", classes=np.unique(y), y=y)
sm = torch.utils.data.WeightedRandomSampler(torch.from_numpy(cw[y]), 9)
crit = nn.CrossEntropyLoss(weight=torch.tensor(cw).to("cpu"))
