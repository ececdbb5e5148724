"""What is known of the functions that take, clip and clear gradients."""

from ampfix.analysis.library.names import words

CLIPS = {
    **{
        f"torch.nn.utils.{home}{name}": (limit,)
        for home in ("", "clip_grad.")
        for name, limit in (
            ("clip_grad_norm_", "max_norm"),
            ("clip_grad_norm", "max_norm"),
            ("clip_grads_with_norm_", "max_norm"),
            ("clip_grad_value_", "clip_value"),
        )
    },
    "timm.utils.dispatch_clip_grad": ("value",),
    "timm.utils.clip_grad.dispatch_clip_grad": ("value",),
    "tensorflow.clip_by_global_norm": ("clip_norm",),
    "tensorflow.clip_by_norm": ("clip_norm",),
    "tensorflow.clip_by_value": ("clip_value_min", "clip_value_max"),
}
"""The functions that clip gradients, with their limits, which follow the first argument."""

CLIP_METHOD = "clip_grad_norm_"
"""A model that FSDP wraps clips its own gradients, with this method."""

DERIVATIVES = words("""
    torch.autograd.grad tensorflow.gradients keras.backend.gradients
    .gradient .jacobian .batch_jacobian
""")
"""Each differentiates its first argument. The methods are a gradient tape's."""

SECOND_DERIVATIVES = words("""
    tensorflow.hessians jax.hessian torch.func.hessian torch.autograd.functional.hessian
""")
FUNCTION_DERIVATIVES = words("""
    jax.grad jax.jacfwd jax.jacrev torch.func.grad torch.func.jacfwd torch.func.jacrev
""")
"""Each makes the derivative of a function."""

LOOKALIKES = ("paddle", "mxnet")
"""Frameworks whose training loops read like torch's."""

LOOKALIKE_METHODS = ("clear_grad",)
"""What their optimizers have, and torch's do not."""
