from invert import code, shift

assert code.is_leaf and code.grad is not None
assert shift.is_leaf and shift.grad is not None
