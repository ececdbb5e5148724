from nets import build

build().summary()
