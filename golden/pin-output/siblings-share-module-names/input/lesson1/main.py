from net import build

build().compile("sgd", "mse")
