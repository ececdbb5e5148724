import json

import lightning

from line import Line

model = Line()
lightning.Trainer(**json.load(open("conf/options.json"))).fit(model)
