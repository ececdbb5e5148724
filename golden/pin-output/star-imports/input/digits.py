from common import *

pixels = Input((16,))
model = Model(pixels, classify(Dense(8, activation='relu')(pixels), 10))
