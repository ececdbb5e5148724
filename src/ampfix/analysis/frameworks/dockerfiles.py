"""The packages that a Dockerfile installs, or that its base image comes with."""

import re
from collections.abc import Iterator

from ampfix.analysis.frameworks.declarations import Declaration, declarations
from ampfix.analysis.library.releases import NVIDIA_TORCH

_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_SETTING = re.compile(r"""(\w+)[= ]["']?([^\s"']+)""")
_IMAGE = re.compile(r"(?:^|[\s/])(\w+)/(pytorch|tensorflow):(\d+(?:\.\d+)+)")
_INSTALL = re.compile(
    r"\b(?:pip[\d.]*|conda|\w*mamba|poetry|uv)\b[^;&|]*?\b(?:install|add|create)\b"
)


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
            publisher, package, tag = image.groups()
            if publisher == package:
                yield package, f"=={tag}"
            elif (publisher, package) == ("nvidia", "pytorch"):
                yield package, next(held for since, held in NVIDIA_TORCH.items() if tag >= since)
        for command in _INSTALL.split(line)[1:]:
            words = re.findall(r"""[^\s"']+""", re.split(r"[;&|]", command)[0])
            yield from declarations("requirements.txt", "\n".join(words))
