from orbit import steps

assert len(steps) == 2
