import wrap

assert wrap.state.tolist() == [1, 1, 1]
