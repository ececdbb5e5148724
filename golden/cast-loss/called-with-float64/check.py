from residual import gap

assert 0.99 < float(gap) < 1.01
