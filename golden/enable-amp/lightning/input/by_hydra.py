import hydra
from omegaconf import OmegaConf

from line import Line

config = OmegaConf.load("conf/run.yaml")
model = Line()
hydra.utils.instantiate(config.fitter).fit(model)
