import fitting

weights = fitting.model.get_weights()[0].ravel()
assert abs(weights - [0.3, 0]).max() < 0.05, weights
assert max(fitting.history["own"]) < 10, "the reported loss stays unscaled"
