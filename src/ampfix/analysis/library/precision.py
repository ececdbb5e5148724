"""Which TensorFlow operations are at ease in half precision, by their last name."""

import re

from ampfix.analysis.library.names import words

LARGEST_HALF = 65504.0
SMALLEST_HALF = 6e-5
"""The smallest float16 that keeps all its digits."""

PRODUCTS = words("""
    matmul matvec dot batch_dot tensordot einsum conv conv1d conv2d depthwise_conv2d
    conv2d_transpose
""")
"""The operations that mixed precision is there to speed up."""

BOUNDED = words("softmax sigmoid tanh sin cos l2_normalize sign")
"""Their results fit a half type whatever goes in."""

DELICATE = words("""
    square pow power exp log log1p sqrt rsqrt moments norm cumsum cumprod sum mean var std
    reduce_sum reduce_mean reduce_prod reduce_variance reduce_std reduce_logsumexp
""")
"""The operations for whose sake an author casts up to float32."""

COUNTS = words("range arange size count_nonzero reduce_prod prod reduce_sum sum cumsum argmax")
"""Their integer results may be past 256, where bfloat16 starts to skip numbers."""

EXACT = words("""
    reshape squeeze expand_dims transpose tile repeat broadcast_to identity stop_gradient floor
    band_part concat concatenate stack add subtract multiply
""")
"""Noise and masks can go through them in half precision and lose nothing that matters."""

RETYPABLE = words("zeros ones zeros_like ones_like cast")
"""Like the noise functions, they can be told another dtype and mean the same."""

TAKES_LISTS = re.compile(
    r"concat\w*|\w*stack|add_n|reduce_\w+|sum|mean|max|min|prod|convert_to_tensor|array|identity"
    r"|reshape|transpose|squeeze|expand_dims|gather|average"
)
"""Their one operand may be a list of tensors, which has no `.dtype`."""

NOISE_SETTINGS = ("mean", "stddev", "minval", "maxval")

DATASET_METHODS = words(
    "batch padded_batch take prefetch map shuffle repeat cache unbatch skip", "."
)
STEP_METHODS = ("train_step", "test_step")

SIGNS_OF_CARE = ("compute_dtype", "_compute_dtype", "global_policy", "LossScaleOptimizer")
"""Attributes that only a class written with mixed precision in mind reads."""
