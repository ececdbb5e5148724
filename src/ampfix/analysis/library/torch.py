"""What is known of torch and its neighbours, beside the records of operations."""

import re

from ampfix.analysis.library.names import words

CONVERSIONS = ("torch.from_numpy", "torch.tensor", "torch.as_tensor", "torch.asarray")


METADATA = words("""
    shape size dim ndim ndimension numel nelement device is_cuda requires_grad grad backward stride
    is_contiguous get_device
""")

COMPARISONS = words("""
    sub sub_ subtract rsub dist cdist eq ne gt ge lt le greater greater_equal less less_equal
    not_equal equal isclose allclose isin searchsorted bucketize
""")
"""They subtract or compare their operands."""

NEED_DIGITS = words("""
    diff gradient pdist std var std_mean var_mean remainder fmod floor_divide frac floor ceil round
    trunc sin cos unique unique_consecutive histc histogram mode sort argsort topk argmax argmin
    quantile median kthvalue softmax log_softmax logsumexp
""")
"""They tell the values of one tensor apart, or keep only their last digits."""

INDEX_KEYWORD = re.compile(r"(\w+_)?(ids|index|indices|mask|labels|y)")
"""Keywords under which other libraries' models take integers; too weak for more than a doubt."""

SPARSE_MAKER = re.compile(r"(cuda\.)?sparse(\.\w+Tensor|_\w+_tensor)")

RAW_MEMORY = words("data_ptr storage untyped_storage element_size")

TEXT_METHODS = words("lower upper strip lstrip rstrip encode startswith endswith splitlines")


SCALES_BY_DTYPE = re.compile(
    r"torchvision\.transforms\..*(ToTensor|ConvertImageDtype|ToDtype|ToPILImage|to_dtype|to_tensor"
    r"|convert_image_dtype|to_pil_image)|torchvision\.(utils|io)\..+"
)

READY_MADE_MODEL = re.compile(r"(torchvision\.models|timm|segmentation_models_pytorch)\..+")
