"""What is known of libraries other than the frameworks. A final dot marks a prefix."""

import re

from ampfix.analysis.library.names import words

TRAINERS = ("lightning", "pytorch_lightning", "transformers", "hydra")
"""A file that names one of these may start a training without naming a framework."""
UNSUPPORTED_TRAINERS = ("fastai", "skorch", "stable_baselines3", "sentence_transformers")
UNSUPPORTED_TRAINER_METHODS = ("fit", "fit_one_cycle", "fine_tune", "learn")
"""These run a training loop that ampfix cannot edit, so the program is only reported."""
NON_KERAS_FITTERS = ("sklearn.", "scipy.", "xgboost.", "lightgbm.", "keras.preprocessing.")
"""Their `fit` trains no Keras model."""
NOT_NETWORKS = ("torchvision.transforms.", "numpy.", "sklearn.", "gym")
"""Calling one of their objects applies no layer."""
ADAPTER_WORDS = ("peft", "bitsandbytes", "quantization_config", "load_in_4bit", "load_in_8bit")
"""A program with one of these trains adapters, which have float32 weights of their own."""
KERAS_CONVERTERS = ("tensorflow.lite.TFLiteConverter", "tf2onnx.", "coremltools.", "tensorflowjs.")
KERAS_EXPORTERS = (
    "tf2onnx.convert.from_keras",
    "coremltools.convert",
    "tensorflowjs.converters.save_keras_model",
)
"""The converters' functions that take the model as their first argument and write it at once."""
PICKLERS = ("pickle.dump", "pickle.dumps", "joblib.dump", "cloudpickle.dump", "dill.dump")
CLOSED_BASES = ("pydantic.", "msgspec.")
"""An instance of a subclass rejects an attribute that its class does not declare."""
SLOTTED_DECORATORS = ("define", "mutable", "frozen")
"""The class decorators of attrs, which add `__slots__` by default."""
INSTANTIATORS = (".instantiate",)
"""The name endings of the functions, such as Hydra's, that build a trainer from a config."""
ARGUMENT_BUILDERS = (".parse_", "hydra.")
"""What builds `TrainingArguments` from a command line or a config."""
ACCELERATE_CLIPS = ("clip_grad_norm_", "clip_grad_value_")
"""The clipping functions of torch that an `Accelerator` has as methods, which unscale first."""
PRETRAINED_MODEL = re.compile(r"transformers\.(\w+\.)*(?!TF|Flax)\w*(Model\w*|For[A-Z]\w+)\.")
"""The classes of torch models whose `from_pretrained` may keep the saved dtype."""
ARRAY_LIBRARIES = ("sklearn.", "scipy.", "matplotlib.", "pandas.")
"""They turn a tensor that they are given into a NumPy array."""
REARRANGEMENTS = ("einops.rearrange", "einops.repeat")
"""They only move or repeat the values of their first argument."""
JAX_WORD = "jnp"
JAX_GRADIENTS = ("jax.value_and_grad", "jax.grad")
KERAS_2_BACKENDS = ("tensorflow", "theano", "cntk", "plaidml")
"""Choosing one of these does not show that a program runs on Keras 3 without TensorFlow."""
ITEX_PACKAGE = "intel_extension_for_tensorflow"
NON_KERAS_COMPILERS = ("re.", "regex.", "torch.")
"""Their `compile` is given no Keras loss."""
NON_KERAS_MATH = ("numpy.", "sklearn.", "scipy.", "torch.")
"""A loss that passes an argument to one of these does not compute on Keras tensors."""
DTYPE_NEUTRAL_LIBRARIES = ("builtins", "einops", "logging", "math", "numpy")
"""Passing them a tensor does not count as passing it to code that may need float32."""
KNOWN_LAYER_LIBRARIES = words("""
    tensorflow keras numpy pandas scipy sklearn matplotlib cv2 PIL tqdm tensorflow_datasets
""")
"""It is known which of their calls build Keras layers. Any call of another library may."""
