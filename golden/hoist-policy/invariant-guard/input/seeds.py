from tensorflow.keras import layers
from tensorflow.keras import mixed_precision as mp


def ensemble(seeds, use_half):
    members = []
    for seed in seeds:
        if use_half:
            name = "mixed_" + "bfloat16"
            mp.set_global_policy(mp.Policy(name))
        members.append(layers.Dropout(0.1, seed=seed))
    return members
