"""What switches torch's autocast on, and what it does to each operation."""

import re

from ampfix.analysis.library.names import words

BY_DEVICE = ("torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast")
"""They take `(device_type, dtype, enabled)`."""

OF_ONE_DEVICE = {
    "torch.cuda.amp.autocast": "cuda",
    "torch.cuda.amp.autocast_mode.autocast": "cuda",
    "torch.cpu.amp.autocast": "cpu",
}
"""They take `(enabled, dtype)`."""

CONTEXTS = (*BY_DEVICE, *OF_ONE_DEVICE)

LIGHTNING = re.compile(r"(pytorch_)?lightning(\.\w+)*\.(Trainer|Fabric)")
LIGHTNING_STEPS = words("training_step validation_step test_step predict_step")
TRAINING_ARGUMENTS = re.compile(r"transformers\.[\w.]*TrainingArguments|trl\.[\w.]*Config")
MIXED_OPTIONS = {
    **dict.fromkeys(("16", "16-mixed", "fp16"), "float16"),
    **dict.fromkeys(("bf16", "bf16-mixed"), "bfloat16"),
}

HALF_LAYER = re.compile(r"torch\.nn\.(Lazy)?(Linear|Conv(Transpose)?\dd)")
"""Autocast casts their input itself."""

HALF_RESULT_LAYER = re.compile(
    r"torch\.nn\.(Lazy)?(Linear|Conv\w+|LSTM\w*|GRU\w*|RNN\w*|MultiheadAttention|PReLU)"
    r"|(torchvision\.models|timm|segmentation_models_pytorch)\..+"
)
CUDA_FLOAT32_LAYER = re.compile(r"torch\.nn\.(LayerNorm|GroupNorm|\w*Softmax|Softmin|Softplus)")
SAME_WIDTH_LAYER = re.compile(r"torch\.nn\.\w*(BatchNorm|InstanceNorm)(\dd)?")

HALF_RESULTS = words("""
    matmul mm bmm mv einsum addmm addmv addr addbmm baddbmm linear conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d scaled_dot_product_attention prelu
""")
"""Operations go by their last name here, which `torch`, `nn.functional` and methods share."""

CUDA_FLOAT32 = words("""
    sum exp expm1 log log2 log10 log1p pow square rsqrt reciprocal norm vector_norm softmax softmin
    log_softmax logsumexp cumsum cumprod prod softplus normalize layer_norm group_norm acos asin tan
    cosh sinh erfinv cosine_similarity dist pdist cdist
""")
"""CUDA autocast runs them in float32; CPU autocast leaves a half input half."""

SAME_WIDTH = words("""
    to batch_norm instance_norm nanmean rearrange repeat reduce glu mish hardtanh pixel_shuffle
    index_put masked_scatter index_fill index_copy
""")
"""Beside those in the tables of torch's dtypes."""

MODEL_OUTPUTS = words("logits out last_hidden_state pooler_output sample")
MODEL_METHOD = re.compile(r"(forward|encode|decode|embed|extract)\w*")

TYPED_STORES = {
    **dict.fromkeys(words("index_put index_put_"), (2, "values")),
    **dict.fromkeys(words("masked_scatter masked_scatter_"), (2, "source")),
    **dict.fromkeys(words("index_add index_add_ index_copy index_copy_"), (3, "source")),
    **dict.fromkeys(
        words("scatter scatter_ scatter_add scatter_add_ scatter_reduce scatter_reduce_"),
        (3, "src"),
    ),
}
"""The argument, by position and name, that must have the dtype of argument 0."""

FILLS: dict[str, tuple[tuple[int, str], ...]] = {
    **dict.fromkeys(words("masked_fill masked_fill_"), ((2, "value"),)),
    "fill_": ((1, "value"),),
    "new_full": ((2, "fill_value"),),
    "full_like": ((1, "fill_value"),),
    "new_tensor": ((1, "data"),),
    **dict.fromkeys(words("index_fill index_fill_ nn.functional.pad"), ((3, "value"),)),
    **dict.fromkeys(words("clamp clamp_ clip clip_"), ((1, "min"), (2, "max"))),
    **dict.fromkeys(words("clamp_min clamp_min_"), ((1, "min"),)),
    **dict.fromkeys(words("clamp_max clamp_max_"), ((1, "max"),)),
}
"""The arguments, by position and names, that are converted to the dtype of argument 0."""

CPU_WIDENED = words(
    """inverse pinverse svd qr cholesky cholesky_solve cholesky_inverse quantile nanquantile stft
    linalg.inv linalg.svd linalg.svdvals linalg.qr linalg.cholesky linalg.solve linalg.eig
    linalg.eigh linalg.eigvals linalg.eigvalsh linalg.lstsq linalg.matrix_rank linalg.cond"""
) | words("fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn hfft ihfft", "fft.")
"""They have no general half kernel. CPU autocast runs them in float32; CUDA autocast does not."""

NO_HALF_KERNEL = CPU_WIDENED | words("det logdet slogdet linalg.det linalg.slogdet linalg.pinv")

KERAS_NO_HALF_KERNEL = (
    words("rfft rfft2d rfft3d stft dct idct mdct", "tensorflow.signal.")
    | words("inv det slogdet logdet svd cholesky solve lstsq qr eigh pinv", "tensorflow.linalg.")
    | words("fft fft2 rfft stft inv det svd cholesky solve qr eigh", "keras.ops.")
    | words("inv det svd cholesky solve qr eigh", "keras.ops.linalg.")
    | {"tensorflow.complex", "tensorflow.dtypes.complex"}
)
