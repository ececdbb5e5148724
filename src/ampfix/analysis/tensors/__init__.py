"""The dtypes, ranks and constant values of arrays and tensors."""
