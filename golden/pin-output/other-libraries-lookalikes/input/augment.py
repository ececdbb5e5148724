import imgaug.augmenters as iaa
from torch import nn

flips = iaa.Sequential([iaa.Fliplr(0.5), iaa.Dropout(0.1)])
net = nn.Sequential(nn.Linear(4, 2), nn.Softmax(dim=1))
