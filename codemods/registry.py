"""Every built-in rule, in the order in which they run and are committed."""

from ampfix.codemods import eps_underflow, float32_only_op, mask_overflow, pure_half, scatter_rank
from ampfix.codemods.keras import (
    cast_loss,
    hoist_policy,
    layer_dtype,
    loss_scale,
    pin_input,
    pin_output,
    policy_api,
    stacked_amp,
    sum_overflow,
)
from ampfix.codemods.torch import (
    amp_api,
    autocast_cast,
    autocast_scope,
    bce_autocast,
    custom_backward,
    dataset_float,
    from_numpy,
    half_to_numpy,
    index_put_dtype,
    kernel_dispatch,
    rotary_angles,
    stray_float64,
    unscale_clip,
)
from ampfix.rule import Rule

# What switches mixed precision on comes first, so that the rest see the code as it will run.
_BEFORE_ENABLING = (policy_api.RULE, hoist_policy.RULE)
_AFTER_ENABLING = (
    # A pin settles many a clash that `layer-dtype` would otherwise cast.
    pin_input.RULE,
    pin_output.RULE,
    cast_loss.RULE,
    scatter_rank.RULE,
    stray_float64.RULE,
    from_numpy.RULE,
    dataset_float.RULE,
    float32_only_op.RULE,
    layer_dtype.RULE,
    loss_scale.RULE,
    amp_api.RULE,
    unscale_clip.RULE,
    autocast_cast.RULE,
    bce_autocast.RULE,
    mask_overflow.RULE,
    rotary_angles.RULE,
    index_put_dtype.RULE,
    half_to_numpy.RULE,
    # Reports come last, and so describe the migrated code.
    stacked_amp.RULE,
    pure_half.RULE,
    autocast_scope.RULE,
    custom_backward.RULE,
    eps_underflow.RULE,
    sum_overflow.RULE,
    kernel_dispatch.RULE,
)


def rules(*, enabling: bool = True) -> tuple[Rule, ...]:
    """Only a run that is `enabling` mixed precision pays for importing `enable-amp`."""
    if not enabling:
        return (*_BEFORE_ENABLING, *_AFTER_ENABLING)
    from ampfix.codemods import enable_amp

    return (*_BEFORE_ENABLING, enable_amp.RULE, *_AFTER_ENABLING)
