"""Call `fit` in place of `fit_generator`.

Keras 3 has no `fit_generator`; `fit` has taken generators since TensorFlow 2.1.
"""

# A Bowler query as a plug-in: `ampfix diff --plugin fit_generator.py`. The docstring above
# becomes the commit message.

import re

from bowler import Query

KEYWORD = re.compile(r"\bgenerator\s*=")


def rename(node, capture, filename):
    capture["method"].value = "fit"
    capture["method"].changed()


# `fit` calls its first parameter `x`, so a call that says `generator=` is left alone.
query = (
    Query()
    .select("trailer< '.' method='fit_generator' >")
    .filter(lambda node, capture, filename: not KEYWORD.search(str(node.next_sibling)))
    .modify(rename)
)
