"""One name for each library object, however it is imported."""

import re
from functools import cache

CONVENTIONAL = {
    "tf": "tensorflow",
    "keras": "keras",
    "K": "tensorflow.keras.backend",
    "layers": "tensorflow.keras.layers",
    "mixed_precision": "tensorflow.keras.mixed_precision",
    "Sequential": "tensorflow.keras.Sequential",
    "Model": "tensorflow.keras.Model",
    "Dense": "tensorflow.keras.layers.Dense",
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "Dataset": "torch.utils.data.Dataset",
    "DataLoader": "torch.utils.data.DataLoader",
    "TensorDataset": "torch.utils.data.TensorDataset",
    "np": "numpy",
    "pd": "pandas",
}
"""What a name that is bound nowhere means, as in a pasted fragment."""

KERAS_WORDS = ("tf", "keras", "tf_keras", "tensorflow", "K")
"""Code that uses TensorFlow or Keras has one of these names."""

_STAR_EXPORTS = {
    "keras.models": r"Model|Sequential|load_model|clone_model|model_from_\w+",
    "keras.layers": r"Dense|Activation|Input(Layer|Spec)?|Flatten|Reshape|Permute|Lambda|Layer"
    r"|\w*(Conv|Pool|Padding|Cropping|UpSampling|Dropout|Normalization|LSTM|GRU|RNN|LU)\w*"
    r"|Embedding|Softmax|TimeDistributed|Bidirectional|RepeatVector|Masking|\w*Attention"
    r"|(?i:add|subtract|multiply|average|maximum|minimum|concatenate|dot)",
    "keras.optimizers": r"SGD|RMSprop|Adam\w*|Adagrad|Adadelta|Nadam",
    "keras.callbacks": r"Callback|ModelCheckpoint|EarlyStopping|TensorBoard|\w+Scheduler",
    "keras.mixed_precision": r"Policy|set_global_policy|global_policy|LossScaleOptimizer",
    "torch.nn": r"[A-Z]\w+",
    "torch.utils.data": r"\w*Dataset|DataLoader|Subset|random_split",
}

_RENAMES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^tensorflow(\.compat\.v[12])+", "tensorflow"),
        (r"^(tensorflow(\.python|\.contrib)?\.keras|tf_keras|keras)(\.src|\.api)?\b", "keras"),
        (r"^tensorflow\.(?=(losses|metrics|optimizers)\b)", "keras."),
        (r"^tensorflow\.math\.", "tensorflow."),
        (r"^keras\.engine(\.[a-z_]+)*\.(Layer|Input)$", r"keras.layers.\2"),
        (r"^keras\.(models|engine)(\.[a-z_]+)*\.(Model|Sequential)$", r"keras.\3"),
        (r"^keras\.layers(\.[a-z_0-9]+)+\.(\w+)$", r"keras.layers.\2"),
        (r"^keras\.(Layer|Input)$", r"keras.layers.\1"),
        (r"^keras\.Loss$", "keras.losses.Loss"),
        (r"^keras\.Metric$", "keras.metrics.Metric"),
        (r"^keras\.ops\.(nn|numpy)\.", "keras.ops."),
        (
            r"^torch\.nn\.(modules(\.[a-z_]+)?|parameter|parallel(\.[a-z_]+)?)\.(?=[A-Z])",
            "torch.nn.",
        ),
        (r"^torch\.utils\.data\.(dataset|dataloader|_utils\.collate)\.", "torch.utils.data."),
        (r"^sklearn(\.\w+)+\.(\w+)$", r"sklearn.\2"),
        (r"^tqdm(\.\w+)*\.tqdm(_notebook)?$", "tqdm.tqdm"),
    )
]


@cache
def canonical(spelled: str) -> str:
    """`keras.layers.Dense` for `tensorflow.keras.layers.Dense`, `keras.layers.core.Dense`, ..."""
    for pattern, replacement in _RENAMES:
        spelled = pattern.sub(replacement, spelled)
    return spelled


def star_exports(library: str, name: str) -> bool | None:
    """Whether `from library import *` binds `name`; None for a library with no table."""
    pattern = _STAR_EXPORTS.get(canonical(library))
    return None if pattern is None else re.fullmatch(pattern, name) is not None


def words(text: str, prefix: str = "") -> frozenset[str]:
    """A table of names, written as text."""
    return frozenset(prefix + word for word in text.split())
