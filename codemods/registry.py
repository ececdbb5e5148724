"""Every built-in rule, in the order in which they run and are committed."""

from ampfix.codemods import more_autocast, more_keras, more_training, scatter_rank
from ampfix.codemods.keras import cast_loss, hoist_policy, pin_output
from ampfix.codemods.torch import dataset_float, from_numpy, stray_float64
from ampfix.rule import Rule

RULES: tuple[Rule, ...] = (
    *more_keras.FIRST,
    hoist_policy.RULE,
    *more_training.FIRST,
    pin_output.RULE,
    cast_loss.RULE,
    scatter_rank.RULE,
    stray_float64.RULE,
    from_numpy.RULE,
    dataset_float.RULE,
    *more_keras.LAST,
    *more_training.LAST,
    *more_autocast.LAST,
)
