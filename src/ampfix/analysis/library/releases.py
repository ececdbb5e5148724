"""What only some releases of a framework have."""

from ampfix.analysis.library.names import words

NAMES = {
    ("torch", "<1.8"): words("rfft irfft ifft gesv potrf legacy utils.ffi", "torch."),
    ("torch", "<1.10"): words("torchvision.models.utils"),
    ("torch", "<2"): words("_six symeig eig lstsq solve", "torch."),
    ("torch", "<2.2"): words("torchvision.transforms.functional_tensor"),
    ("torch", ">=2.4"): words("nn.RMSNorm amp.custom_fwd amp.custom_bwd", "torch."),
    ("torch", ">=2.5"): words("torch.nn.attention.flex_attention"),
    ("tensorflow", "<2"): words("contrib placeholder Session variable_scope", "tensorflow."),
    ("keras", "<2"): words("keras.initializations"),
    ("keras", ">=1,<2.2"): words("keras.layers.Merge keras.layers.core.Merge"),
}
"""The names that need certain versions, by package and specifier."""

KERAS_1_KEYWORDS = words("""
    init inner_init inner_activation border_mode subsample dim_ordering nb_filter filter_length
    pool_length W_regularizer b_regularizer W_constraint dropout_W dropout_U input output
    output_dim nb_row nb_col subsample_length concat_axis
""")
"""Keras 2 went on accepting them, with a warning, up to 2.3."""

BFLOAT16_SINCE = {
    (2, 3): ("torch.nn.LSTMCell", "torch.nn.GRUCell"),
    (2, 1): ("torch.nn.Upsample", "torch.nn.functional.interpolate"),
}
"""The operations that got their bfloat16 kernels for CUDA late, by the version that has them."""

NVIDIA_TORCH = {"24.05": ">=2.4", "23.03": ">=2.0,<2.4", "21.07": ">=1.10,<2", "": "<1.10"}
"""NVIDIA's images are tagged by year and month. The torch that they hold from each month on."""
