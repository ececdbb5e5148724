"""What torch's functions, methods and layers do with dtypes.

Functions and tensor methods share their tables: a method's receiver is argument 0.
"""

import re

from ampfix.analysis.library.dtypes import by_name
from ampfix.analysis.library.names import words

CONVERSIONS = ("torch.from_numpy", "torch.tensor", "torch.as_tensor", "torch.asarray")

NO_TENSOR = re.compile(
    r"device|load|Size|finfo|iinfo|Generator|is_\w+|get_\w+|(?!\w+\.\w+Tensor$)(cuda|xpu|mps)\..+"
    r"|(optim|utils|backends|distributed|distributions|hub|jit|amp)\..+|nn\.(?!Parameter$|Buffer$)[A-Z].+"
)

CASTS = by_name(
    float32="float",
    float64="double",
    float16="half",
    bfloat16="bfloat16",
    int64="long int",
    int16="short char",
    uint8="byte",
    bool="bool",
)

FLOAT_FACTORIES = words("""
    zeros ones empty rand randn eye linspace logspace hann_window hamming_window normal
""")
INTEGER_FACTORIES = words("randint randperm tril_indices triu_indices multinomial")

VIEWS = words("""
    view view_as reshape reshape_as flatten unflatten squeeze unsqueeze squeeze_ unsqueeze_ permute
    transpose t swapaxes movedim moveaxis expand expand_as broadcast_to narrow select unfold split
    chunk unbind tensor_split diagonal contiguous detach cpu requires_grad_ share_memory_ ravel
    atleast_1d atleast_2d atleast_3d autograd.Variable nn.Parameter nn.Buffer
""")
"""The result has the dtype of argument 0, and may share its memory."""

COPIES = words("""
    clone cuda pin_memory repeat repeat_interleave tile flip fliplr flipud roll rot90 gather
    index_select masked_select take take_along_dim tril triu diag diag_embed masked_fill
    nn.functional.pad nn.functional.unfold nn.functional.interpolate nn.utils.rnn.pad_sequence
    nn.utils.rnn.pack_padded_sequence nn.utils.rnn.pack_sequence nn.functional.dropout
    nn.functional.relu relu nn.functional.max_pool1d nn.functional.max_pool2d
    nn.functional.avg_pool2d nn.functional.adaptive_avg_pool2d nn.functional.leaky_relu
    nn.functional.normalize
""")
"""The result is a copy with the dtype of argument 0."""

LIKES = words("""
    zeros_like ones_like empty_like full_like rand_like randn_like new new_zeros new_ones new_empty
    new_full new_tensor
""")

JOINS = words("cat concat concatenate stack vstack hstack dstack column_stack")

ARITHMETIC = words("""
    add sub subtract mul multiply div divide true_divide pow maximum minimum addcmul lerp atan2
""")

ELEMENTWISE = words("""
    abs neg clamp clip clamp_min clamp_max square sign round floor ceil sum nansum prod cumsum amax
    amin max min sort topk median nan_to_num diff scatter scatter_add index_add
""")
"""New values, in the dtype of argument 0."""

FLOATING = words("""
    sqrt rsqrt exp expm1 log log2 log10 log1p sin cos tan tanh sigmoid softmax log_softmax logsumexp
    mean std var norm erf reciprocal acos asin atan linalg.norm nn.functional.softmax
    nn.functional.log_softmax nn.functional.sigmoid nn.functional.tanh nn.functional.softplus
    nn.functional.gelu nn.functional.silu nn.functional.elu nn.functional.logsigmoid
""")

INDEX_RESULTS = words("argmax argmin argsort nonzero argwhere bucketize searchsorted bincount")
BOOL_RESULTS = words("eq ne lt le gt ge isnan isinf isfinite isclose any all logical_not")
PAIR_RESULTS = words("max min sort topk median mode kthvalue")
"""Given a dimension, they return values and indices."""

PRODUCTS = words("""
    matmul mm bmm mv dot einsum addmm baddbmm tensordot cdist cross linalg.solve linalg.lstsq
    nn.functional.linear nn.functional.bilinear nn.functional.conv1d nn.functional.conv2d
    nn.functional.conv3d nn.functional.conv_transpose1d nn.functional.conv_transpose2d
    nn.functional.grid_sample nn.functional.layer_norm nn.functional.batch_norm
    nn.functional.scaled_dot_product_attention allclose
""")
"""Their tensors must all have one dtype."""

METADATA = words("""
    shape size dim ndim ndimension numel nelement device is_cuda requires_grad grad backward stride
    is_contiguous get_device
""")

INTEGER_ARGUMENTS = {
    **dict.fromkeys(
        words("""gather scatter scatter_ scatter_add scatter_add_ scatter_reduce scatter_reduce_
        index_select index_add index_add_ index_copy_ index_fill index_fill_"""),
        (2, "index"),
    ),
    **dict.fromkeys(words("take take_along_dim index_put index_put_"), (1, "indices")),
    **dict.fromkeys(words("masked_fill masked_fill_ masked_select masked_scatter_"), (1, "mask")),
    **dict.fromkeys(
        words("nn.functional.one_hot nn.functional.embedding nn.functional.embedding_bag bincount"),
        (0, "input"),
    ),
    "where": (0, "condition"),
    "repeat_interleave": (1, "repeats"),
    "nn.utils.rnn.pack_padded_sequence": (1, "lengths"),
    "nn.functional.scaled_dot_product_attention": (3, "attn_mask"),
}
"""The argument, by position and name, that must be an integer or a boolean."""

MASK_KEYWORD = re.compile(r"(\w+_)?(attn|padding|src|tgt|memory)_mask|mask|\w+_lengths")
"""Keywords of torch's own layers and functions that take a mask or lengths."""

INDEX_KEYWORD = re.compile(r"(\w+_)?(ids|index|indices|mask|labels|y)")
"""Keywords under which other libraries' models take integers; too weak for more than a doubt."""

TEXT_METHODS = words("lower upper strip lstrip rstrip encode startswith endswith splitlines")

STORES = words(
    "scatter scatter_ scatter_add scatter_add_ index_add index_add_ index_copy_ index_put_"
)
CONVERTING = words("copy_ add_ sub_ mul_ div_ fill_ load_state_dict new_tensor")
"""Methods that bring their argument to the receiver's dtype."""

FLOAT_LAYER = re.compile(
    r"torch\.nn\.(Lazy)?(Linear|Bilinear|Conv\w+|LSTM\w*|GRU\w*|RNN\w*|\w*Norm(\dd)?|PReLU"
    r"|MultiheadAttention|Transformer\w*)|(torchvision\.models|timm|segmentation_models_pytorch)\..+"
)
EMBEDDING_LAYER = re.compile(r"torch\.nn\.Embedding(Bag)?(\.from_pretrained)?")
PASSING_LAYER = re.compile(
    r"torch\.nn\.(Flatten|Unflatten|Identity|\w*Dropout\w*|\w*LU\d?|Tanh|Sigmoid|\w*Softmax|\w*Pool\dd"
    r"|\w*Pad\dd|Upsample\w*|PixelShuffle|Softplus|Mish|Hard\w+)"
)

LOSSES = by_name(
    classes="""CrossEntropyLoss NLLLoss MultiMarginLoss MultiLabelMarginLoss CTCLoss cross_entropy
    nll_loss multi_margin_loss ctc_loss""",
    strict="BCELoss HuberLoss binary_cross_entropy huber_loss",
    floats="BCEWithLogitsLoss binary_cross_entropy_with_logits",
    any="""MSELoss L1Loss SmoothL1Loss KLDivLoss PoissonNLLLoss mse_loss l1_loss smooth_l1_loss
    kl_div poisson_nll_loss""",
)
"""Losses by the target that they take: class indices, float32 alone, any float, or any number."""

SCALES_BY_DTYPE = re.compile(
    r"torchvision\.transforms\..*(ToTensor|ConvertImageDtype|ToDtype|ToPILImage|to_dtype|to_tensor"
    r"|convert_image_dtype|to_pil_image)|torchvision\.(utils|io)\..+"
)
