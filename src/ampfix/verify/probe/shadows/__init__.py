"""Shadow values, as in a numerical sanitizer.

Each tensor that has been through half precision has a float32 shadow, and each operator runs on
both. Their distance is that tensor's error, at the same weights, batch and random draw. Integers,
and so indices, masks and branches, follow the real run, and are judged where they are made.
"""
