"""The packages that a Dockerfile installs, or that its base image comes with."""

import re
from collections.abc import Iterator

from ampfix.analysis.frameworks.declarations import Declaration, declarations

_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_SETTING = re.compile(r"""(\w+)[= ]["']?([^\s"']+)""")
_IMAGE = re.compile(r"(?:^|[\s/])(\w+)/(pytorch|tensorflow):(\d+(?:\.\d+)+)")
_INSTALL = re.compile(
    r"\b(?:pip[\d.]*|conda|\w*mamba|poetry|uv)\b[^;&|]*?\b(?:install|add|create)\b"
)
_NVIDIA_TORCH = {"24.05": ">=2.4", "23.03": ">=2.0,<2.4", "21.07": ">=1.10,<2", "": "<1.10"}
"""NVIDIA's images are tagged by year and month. The torch that they hold from each month on."""


def _instructions(content: str) -> Iterator[tuple[str, str]]:
    """Each instruction's name and text, with the values of `ARG` and `ENV` filled in."""
    values: dict[str, str] = {}
    joined = re.sub(r"\\\s*\n", " ", re.sub(r"(?m)^\s*#.*\n?", "", content))
    for line in joined.splitlines():
        name, _, rest = " ".join(line.split()).partition(" ")
        rest = _VARIABLE.sub(lambda found: values.get(found[1], found[0]), rest)
        if name.upper() in ("ARG", "ENV"):
            values.update(_SETTING.findall(rest))
        yield name.upper(), f"{name} {rest}"


def installed(content: str) -> Iterator[Declaration]:
    for name, line in _instructions(content):
        if name == "FROM" and (image := _IMAGE.search(line)):
            maker, package, tag = image.groups()
            if maker == package:
                yield package, f"=={tag}"
            elif (maker, package) == ("nvidia", "pytorch"):
                yield package, next(held for since, held in _NVIDIA_TORCH.items() if tag >= since)
        for command in _INSTALL.split(line)[1:]:
            words = re.findall(r"""[^\s"']+""", re.split(r"[;&|]", command)[0])
            yield from declarations("requirements.txt", "\n".join(words))
