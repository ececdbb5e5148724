import hydra, torch
from omegaconf import OmegaConf
cfg = OmegaConf.load("conf/config.yaml")
model = hydra.utils.instantiate(cfg.model)
hydra.utils.instantiate(cfg.trainer).fit(model, torch.utils.data.DataLoader(torch.randn(160, 4), 8))
print(model.l.weight[0, 0].item())
