import lightning

from line import Line

lightning.Trainer().test(Line())
