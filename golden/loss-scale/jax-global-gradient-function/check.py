import looping

assert abs(looping.weights[0]).max() < 0.01, "the tiny gradient survives, at its true size"
assert looping.loss < 1e-7, "the reported loss stays unscaled"
