import argparse

import lightning

from line import Line

parser = argparse.ArgumentParser()
parser.add_argument("--precision", type=int, default=32)
model = Line()
lightning.Trainer(max_epochs=1, logger=False, precision=parser.parse_args().precision).fit(model)
