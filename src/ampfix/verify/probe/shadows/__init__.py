"""Shadow values, as in a numerical sanitizer.

Each tensor that has been through half precision has a float32 shadow, and each operator runs on
both. Their distance is that tensor's error, at the same weights, batch and random draw. Integers,
and so indices, masks and branches, keep their real values and are checked where they are computed.
"""
