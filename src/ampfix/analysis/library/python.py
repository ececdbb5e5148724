"""Functions that hand values on without changing them."""

from ampfix.analysis.library.names import words

SAME_OBJECT = words("""
    builtins.iter copy.copy copy.deepcopy functools.partial itertools.cycle tqdm.tqdm
    tensorflow.function torch.compile torch.jit.script torch.jit.trace torch.nn.DataParallel
    torch.nn.DistributedDataParallel torch.nn.utils.weight_norm torch.nn.utils.spectral_norm
    torch.nn.utils.parametrizations.weight_norm torch.nn.utils.parametrizations.spectral_norm
    torch.utils.data.Subset keras.utils.multi_gpu_model
""")
"""They return their first argument, or something that stands in for it."""

ITEM_TAKERS = words("builtins.next random.choice")
"""They return an item of their first argument."""

PASSES_ON = SAME_OBJECT | ITEM_TAKERS | {"builtins.getattr"}

SAME_OBJECT_METHODS = words("""
    to cuda cpu xpu eval train float double half bfloat16 type requires_grad_ share_memory apply
""")
"""Methods of a `torch.nn.Module` that return it."""

SEQUENCES = words("""
    builtins.list builtins.tuple builtins.set builtins.sorted builtins.reversed collections.deque
    itertools.islice random.sample random.choices torch.nn.ModuleList torch.nn.ParameterList
""")
"""They hold the items of their first argument."""

ORDER_KEPT = words("builtins.list builtins.tuple torch.nn.ModuleList")

MAPPINGS = words("""
    builtins.dict collections.OrderedDict collections.defaultdict torch.nn.ModuleDict
    torch.nn.ParameterDict
""")

ADDERS = {"append": 0, "appendleft": 0, "insert": 1, "put": 0, "setdefault": 1}
"""Methods that put one value into a container, with the position of that value."""

TAKERS = words("get pop popleft setdefault")

INJECTED = {
    "keras_applications.get_submodules_from_kwargs": (
        "keras.backend",
        "keras.layers",
        "keras.models",
        "keras.utils",
    )
}

ARRAY_METHODS = words("""
    view view_as reshape flatten squeeze unsqueeze permute transpose expand expand_as repeat chunk
    split unbind contiguous detach clone numpy item tolist size dim numel astype sum mean std max
    min amax argmax argmin argsort topk abs sqrt exp log pow sigmoid softmax tanh clamp clamp_ clip
    round long int bool type_as gather scatter scatter_ masked_fill mul add_ mul_ div any all
    nonzero format join strip lower startswith endswith replace
""")
"""Methods of arrays, tensors and strings."""
