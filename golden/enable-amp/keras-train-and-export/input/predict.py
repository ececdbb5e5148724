from net import build

model = build()
model.compile(loss="mse")
model.summary()
