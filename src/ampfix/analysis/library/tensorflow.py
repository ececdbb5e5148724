"""What is known of TensorFlow and Keras, beside the records of operations."""

import re

from ampfix.analysis.library.names import words

OPERATION_HOMES = re.compile(
    r"(tensorflow(\.(nn|linalg|random|image|signal|dtypes|experimental\.numpy(\.random)?))?"
    r"|keras\.(backend|ops(\.\w+)?|random|activations|losses|metrics))\.[a-zV]\w*"
)


NO_TENSOR = words("""
    print function name_scope device set_seed epsilon floatx dtype is_tensor get_value eval
    image_data_format clear_session cond while_loop map_fn scan py_function numpy_function
    learning_phase in_train_phase control_dependencies gradients get serialize deserialize
    int_shape ndim
""")


CONVERTERS = ("convert_to_tensor", "constant")
"""Told a dtype, TensorFlow's convert numbers and arrays, and raise for a tensor of another."""

LOSS_NAMES = re.compile(r"keras\.(losses|metrics)\.\w+")
MERGE_FUNCTIONS = words(
    "add subtract multiply average maximum minimum concatenate dot", "keras.layers."
)

PASSING_LAYER = re.compile(
    r"Reshape|Flatten|Permute|Identity|\w*Dropout\w*|(Leaky|P)?ReLU|ELU|LayerNormalization"
    r"|Cropping\dD|ZeroPadding\dD|UpSampling\dD|RepeatVector|Rescaling"
)
"""Layers that hand on the values they are given, so that the layer before needs the pin too."""

PREPROCESSING_LAYER = re.compile(
    r"(\w+\.)*(TextVectorization|\w+Lookup|Hashing|Discretization|CategoryEncoding|Random\w+|Resizing"
    r"|CenterCrop)"
)
PASSING_ACTIVATIONS = (None, "linear", "relu", "leaky_relu", "elu")
WEIGHTED_LAYER = re.compile(
    r"\w*Dense|\w*Conv\w+|LSTM|GRU|SimpleRNN|RNN|TimeDistributed|Bidirectional"
)
WRAPPERS = words("TimeDistributed Bidirectional RNN SpectralNormalization StackedRNNCells Wrapper")
WEIGHTS = words("kernel bias embeddings weights trainable_weights variables")
NO_COMPUTE = words("Input InputLayer InputSpec")

FOLDS = {
    "tensorflow.scan": ("fn", "elems", "initializer"),
    "tensorflow.foldl": ("fn", "elems", "initializer"),
    "tensorflow.foldr": ("fn", "elems", "initializer"),
    "keras.backend.foldl": ("fn", "elems", "initializer"),
    "keras.backend.foldr": ("fn", "elems", "initializer"),
    "keras.ops.scan": ("f", "init", "xs"),
}
"""The first three parameters of the functions that call `f(carry, element)` along a tensor."""
MAPS = words("tensorflow.map_fn tensorflow.vectorized_map keras.ops.map keras.ops.vectorized_map")
WHILE_LOOPS = ("tensorflow.while_loop", "keras.ops.while_loop")

MODEL_RUNS = words("""
    compile fit fit_generator evaluate evaluate_generator train_on_batch test_on_batch
""")
MODEL_PREDICTS = words("predict predict_on_batch predict_generator")

POLICY_SETTERS = (
    "keras.mixed_precision.set_global_policy",
    "keras.mixed_precision.set_dtype_policy",
    "keras.config.set_dtype_policy",
    "keras.mixed_precision.experimental.set_policy",
)
POLICY_CLASSES = words("""
    keras.mixed_precision.Policy keras.mixed_precision.DTypePolicy keras.DTypePolicy
    keras.dtype_policies.DTypePolicy keras.mixed_precision.experimental.Policy
""")
FLOATX_SETTERS = ("keras.backend.set_floatx", "keras.config.set_floatx")
SESSION_CLEARERS = ("keras.backend.clear_session", "keras.utils.clear_session")
MODEL_LOADERS = words("load_model clone_model model_from_json", "keras.models.") | {
    "keras.saving.load_model"
}

DATASET_METHODS = words(
    "batch padded_batch take prefetch map shuffle repeat cache unbatch skip", "."
)
STEP_METHODS = ("train_step", "test_step")

SIGNS_OF_CARE = ("compute_dtype", "_compute_dtype", "global_policy", "LossScaleOptimizer")
"""Attributes that only a class written with mixed precision in mind reads."""
