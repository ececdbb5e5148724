import pandas as pd
import torch
from sklearn.preprocessing import LabelEncoder, MinMaxScaler

frame = pd.DataFrame({"height": [1.5, 2.0], "leaves": [3, 8], "kind": ["fern", "ivy"]})
x = torch.tensor(MinMaxScaler().fit_transform(frame[["height", "leaves"]].values))
y = torch.tensor(LabelEncoder().fit_transform(frame["kind"]))
loss = torch.nn.functional.cross_entropy(torch.nn.Linear(2, 2)(x), y)
