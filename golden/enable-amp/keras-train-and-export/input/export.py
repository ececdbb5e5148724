from net import build

build().export("served")
