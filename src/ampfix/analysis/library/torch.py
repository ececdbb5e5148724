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

PRECISION_SENSITIVE = words("""
    diff gradient pdist std var std_mean var_mean remainder fmod floor_divide frac floor ceil round
    trunc sin cos unique unique_consecutive histc histogram mode sort argsort topk argmax argmin
    quantile median kthvalue softmax log_softmax logsumexp
""")
"""Their result depends on small differences between the values of one tensor."""

INDEX_KEYWORD = re.compile(r"(\w+_)?(ids|index|indices|mask|labels|y)")
"""Keywords under which other libraries' models take integers. A hint, and no proof."""

SPARSE_MAKER = re.compile(r"(cuda\.)?sparse(\.\w+Tensor|_\w+_tensor)")

RAW_MEMORY = words("data_ptr storage untyped_storage element_size")

TEXT_METHODS = words("lower upper strip lstrip rstrip encode startswith endswith splitlines")

COMPUTING = ("torch.", "builtins.", "collections.", "scipy.", "sklearn.")
STORING = ("torch.utils.", "torch.save")
"""The libraries whose functions compute with the data that they get, and the exceptions."""

TRACERS = words("""
    symbolic_trace create_feature_extractor get_graph_node_names prepare_fx prepare_qat_fx fuse_fx
""")
"""The functions of torch, torchvision, timm and transformers that run torch.fx."""
SCRIPTERS = ("to_torchscript",)
META_CONTEXTS = ("init_empty_weights",)
"""Other libraries' ways into TorchScript, and onto the meta device."""

DATASET_BASES = ("torch.utils.data.", "torchvision.datasets.")
TRANSFORMS = "torchvision.transforms."
COMPOSE = "torchvision.transforms.Compose"
TO_FLOAT_IMAGE = (".ToTensor", ".to_tensor", ".Normalize", ".ConvertImageDtype")
"""The endings of the transforms that give a float32 tensor."""
SCALES_BY_DTYPE = re.compile(
    r"torchvision\.transforms\..*(ToTensor|ConvertImageDtype|ToDtype|ToPILImage|to_dtype|to_tensor"
    r"|convert_image_dtype|to_pil_image)|torchvision\.(utils|io)\..+"
)

READY_MADE_MODEL = re.compile(r"(torchvision\.models|timm|segmentation_models_pytorch)\..+")
MODEL_BUILDERS = ("torchvision.models.", "timm.create_model")
"""Every call of one of these gives a network."""
PRETRAINED = "from_pretrained"
MODEL_LOADERS = (PRETRAINED, "torch.load")
"""The endings of the functions that give a network whose code is unknown."""
MODULE_BASE = re.compile(r"torch\.nn\.|.*Lightning")
"""It matches the start of a base class that makes a class a network."""
