import lightning as L


def trainers(config, bits):
    return L.Trainer(**config), L.Trainer(precision=bits), L.Trainer(precision="bf16-mixed")
