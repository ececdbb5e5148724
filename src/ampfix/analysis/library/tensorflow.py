"""What TensorFlow and Keras do with dtypes.

Operations go by their last name, which `tf`, `tf.nn`, `keras.backend` and `keras.ops` share.
"""

import re

from ampfix.analysis.library.names import words

OPERATION_HOMES = re.compile(
    r"(tensorflow(\.(nn|linalg|random|image|signal|dtypes))?"
    r"|keras\.(backend|ops(\.\w+)?|random|activations|losses|metrics))\.[a-zV]\w*"
)

CREATORS = {
    **dict.fromkeys(words("zeros ones constant convert_to_tensor variable array empty"), 1),
    **dict.fromkeys(words("zeros_like ones_like"), 1),
    **dict.fromkeys(words("full full_like random_binomial"), 2),
    **dict.fromkeys(words("normal uniform truncated_normal random_normal random_uniform"), 3),
    **dict.fromkeys(words("eye range arange"), 3),
    **dict.fromkeys(words("stateless_normal stateless_uniform"), 4),
    **dict.fromkeys(words("one_hot"), 5),
    **dict.fromkeys(words("Variable fill linspace"), None),
}
"""Functions that make a tensor, with the position of their `dtype` argument."""

NOISE = words("""
    normal uniform truncated_normal random_normal random_uniform random_binomial stateless_normal
    stateless_uniform
""")
FROM_VALUES = words("constant convert_to_tensor variable Variable array range arange fill full")
CASTS = words("cast saturate_cast convert_image_dtype")

INTEGER_RESULTS = words("""
    shape int_shape size rank ndim argmax argmin argsort count_nonzero categorical randint
""")
BOOL_RESULTS = words("""
    equal not_equal greater greater_equal less less_equal logical_and logical_or logical_not is_nan
    is_inf is_finite isnan reduce_any reduce_all any all sequence_mask in_top_k
""")
NO_TENSOR = words("""
    print function name_scope device set_seed epsilon floatx dtype is_tensor get_value eval
    image_data_format clear_session cond while_loop map_fn scan py_function numpy_function
    learning_phase in_train_phase control_dependencies gradients get serialize deserialize
""")

AGREEING = {
    **dict.fromkeys(
        words("""add subtract multiply divide truediv divide_no_nan maximum minimum matmul dot
        batch_dot tensordot pow squared_difference bias_add conv1d conv2d depthwise_conv2d
        conv2d_transpose atan2 equal not_equal greater greater_equal less less_equal matvec
        sigmoid_cross_entropy_with_logits softmax_cross_entropy_with_logits
        weighted_cross_entropy_with_logits"""),
        (0, 1),
    ),
    **dict.fromkeys(words("where switch"), (1, 2)),
    **dict.fromkeys(words("clip_by_value"), (0, 1, 2)),
    **dict.fromkeys(words("einsum"), (1, 2, 3)),
    **dict.fromkeys(words("tensor_scatter_nd_update tensor_scatter_nd_add"), (0, 2)),
    "sparse_softmax_cross_entropy_with_logits": (1,),
    "ctc_batch_cost": (1,),
    "ctc_loss": (1,),
    "scatter_nd": (1,),
}
"""The positions of the arguments that must have one dtype. Elsewhere it is argument 0 alone."""

JOINS = words("concat concatenate stack add_n")
TENSOR_KEYWORDS = words("x y a b input input_tensor tensor inputs values value logits features t")

STRUCTURAL = words("""
    reshape flatten batch_flatten squeeze expand_dims transpose permute_dimensions identity tile
    stop_gradient slice split unstack reverse repeat pad boolean_mask gather gather_nd zeros_like
    ones_like convert_to_tensor take ravel concat concatenate stack broadcast_to ensure_shape
    reduce_sum reduce_max reduce_min sum max min abs cumsum
""")
"""They work on any dtype and keep it, so what their result is used for is what counts."""

FLOAT_MATH = words("""
    add subtract multiply divide truediv divide_no_nan maximum minimum matmul dot batch_dot
    tensordot einsum pow power square squared_difference sqrt exp log log1p mean reduce_mean
    reduce_std reduce_variance std var norm l2_normalize normalize clip clip_by_value round sigmoid
    softmax tanh relu sign sin cos ssim psnr ssim_multiscale sobel_edges image_gradients moments
    avg_pool2d pool2d sigmoid_cross_entropy_with_logits softmax_cross_entropy_with_logits
    weighted_cross_entropy_with_logits binary_crossentropy categorical_crossentropy avg_pool
    avg_pool1d avg_pool3d average_pool max_pool max_pool2d max_pool3d pool3d conv conv3d resize
    softplus log_softmax log_sigmoid logsumexp reduce_logsumexp rsqrt reciprocal erf lgamma expm1
    acos atan cosh l2_loss total_variation rgb_to_grayscale rgb_to_yuv
""")

COMPLEX_PARTS = words("real imag conj angle fft ifft fft2d ifft2d irfft")
COMPLEX_RESULTS = words("rfft rfft2d rfft3d stft fft fft2d ifft ifft2d complex")
REAL_TRANSFORMS = words("rfft rfft2d stft complex")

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
WRAPPERS = words("TimeDistributed Bidirectional RNN")
NO_COMPUTE = words("Input InputLayer")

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
