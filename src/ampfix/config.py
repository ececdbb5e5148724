"""`ampfix.toml` and `[tool.ampfix]`, and how they combine with the command line."""

import glob
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ampfix.errors import AmpfixError
from ampfix.results import Place
from ampfix.settings import Precision, Settings
from ampfix.sources.discovery import relative, work_tree_of

FILES = ("ampfix.toml", "pyproject.toml")
KEYS = ("select", "ignore", "exclude", "unsafe", "enable", "inference", "target")
FRAMEWORKS = ("keras", "tensorflow", "torch", "lightning", "transformers")

_ALIASES = {
    "pytorch": "torch",
    "pytorch-lightning": "lightning",
    **dict.fromkeys(("tf", "tensorflow-cpu", "tensorflow-gpu"), "tensorflow"),
}
_VERSION = re.compile(
    r"""(?ix) v?(\d+(?:\.\d+)*) (?:\.[*x])?
    (?:[-_.]?(?:a|b|rc|post|dev)[-_.]?\d*)* (?:\+[\w.-]+)?"""
)
_PRECISIONS: dict[str, Precision] = {
    "bfloat16": "bfloat16",
    "bf16": "bfloat16",
    "float16": "float16",
    "fp16": "float16",
    "16": "float16",
    "half": "float16",
}


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """A message about a name that is not known, with the nearest that is."""
    import difflib

    known = list(known)
    nearest = difflib.get_close_matches(name.lower().replace("_", "-"), known, 1, 0.5)
    if nearest:
        return f"unknown {what} '{name}'; did you mean '{nearest[0]}'?"
    hint = f"the choices are {', '.join(known)}" if len(known) < 8 else "`ampfix rules` lists them"
    return f"unknown {what} '{name}'; {hint}"


def unknown_in_comment(place: Place, name: str | None, known: Iterable[str]) -> str:
    if name is None:
        return f"{place}: left alone, as its comment is none of ignore, ignore[RULE] and skip-file"
    return f"{place}: left alone, as its comment names an {unknown('rule', name, sorted(known))}"


def names(values: Iterable[str]) -> tuple[str, ...]:
    """The items of comma-separated lists."""
    items = (item.strip() for value in values for item in value.split(","))
    return tuple(dict.fromkeys(filter(None, items)))


def precision(text: object) -> Precision:
    """A half dtype as any framework spells it: `bf16`, `mixed_float16`, `16-mixed`, ..."""
    name = re.sub(r"^(?:torch\.|tf\.|mixed_)|-mixed$", "", str(text).strip().lower())
    if name not in _PRECISIONS:
        raise AmpfixError(f"cannot enable '{text}'; give bfloat16 (bf16) or float16 (fp16)")
    return _PRECISIONS[name]


def targets(values: Iterable[str]) -> dict[str, str]:
    """Versions by framework, from texts such as `keras=3,torch=2.4.0+cu121`."""
    found = {}
    for item in names(values):
        name, _, version = (part.strip() for part in item.replace("==", "=").partition("="))
        if not (release := _VERSION.fullmatch(version)) or name.endswith(tuple("<>~!")):
            raise AmpfixError(f"the target '{item}' is not NAME=VERSION, such as keras=3")
        name = name.lower().replace("_", "-")
        name = _ALIASES.get(name, name)
        if name not in FRAMEWORKS:
            raise AmpfixError(unknown("target", name, FRAMEWORKS))
        found[name] = release[1]
    return found


def parse(name: str, data: bytes) -> Settings | None:
    """The settings in one file. None for a `pyproject.toml` that has none."""
    is_shared = Path(name).name == "pyproject.toml"
    if is_shared and b"ampfix" not in data:
        return None
    import tomllib

    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
        tools = document.get("tool")
        table = tools.get("ampfix") if isinstance(tools, dict) else None
        if not is_shared and (table is None or len(document) > 1):
            table = document
        return None if table is None else _settings(table)
    except UnicodeDecodeError:
        raise AmpfixError(f"{name}: not UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise AmpfixError(f"{name}: {error}{_look_alike(data.decode(), str(error))}") from None
    except (RecursionError, AmpfixError) as error:
        raise AmpfixError(f"{name}: {error}") from None


def _look_alike(text: str, message: str) -> str:
    """Names the character that TOML refused, where it looks like one that it takes."""
    if at := re.search(r"line (\d+), column (\d+)", message):
        line = text.removeprefix("\ufeff").split("\n")[int(at[1]) - 1]
        character = line[int(at[2]) - 1 :][:1]
        if not character.isascii():
            return f"; the character there is {unicodedata.name(character, ascii(character))}"
        if character == "\r" and "\r" in line[:-1]:
            return "; its lines end in a lone CR"
    return ""


def _settings(table: Any) -> Settings:
    if not isinstance(table, dict):
        raise AmpfixError("tool.ampfix must be a table")
    for key in table:
        if key in ("plugin", "plugins"):
            raise AmpfixError("plug-ins are code, so only --plugin can name one")
        if key not in KEYS:
            raise AmpfixError(unknown("key", key, KEYS))
    for key in ("unsafe", "inference"):
        if not isinstance(table.get(key, False), bool):
            raise AmpfixError(f"'{key}' must be true or false")
    if isinstance(target := table.get("target"), dict):
        if any(isinstance(version, float) for version in target.values()):
            raise AmpfixError("write the versions under 'target' in quotes, such as \"2.10\"")
        table = table | {"target": [f"{name}={version}" for name, version in target.items()]}
    return Settings(
        select=names(_strings(table, "select")),
        ignore=names(_strings(table, "ignore")),
        exclude=tuple(_strings(table, "exclude")),
        unsafe=table.get("unsafe", False),
        inference=table.get("inference", False),
        enable=precision(table["enable"]) if "enable" in table else None,
        target=targets(_strings(table, "target")),
    )


def _strings(table: Mapping[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise AmpfixError(f"'{key}' must be a list of strings")
    return values


def from_files(read: Callable[[str], bytes | None]) -> Settings:
    """The settings at a repository's root. `read` gives a file's bytes, if it exists."""
    for name in FILES:
        if (data := read(name)) is not None and (settings := parse(name, data)):
            return settings
    return Settings()


def find(folder: Path, root: Path | None = None) -> Settings:
    """The settings nearest above an absolute `folder`, looking no further than its repository.

    Their `exclude` patterns are made relative to `root`.
    """
    top = work_tree_of(folder)
    for place in (folder, *folder.parents):
        for file in (place / name for name in FILES):
            try:
                data = file.read_bytes()
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                continue
            except OSError as error:
                raise AmpfixError(f"cannot read {file}: {error.strerror}") from None
            is_near = file.is_relative_to(Path.cwd())
            if settings := parse(relative(file, Path.cwd()) if is_near else str(file), data):
                return replace(settings, exclude=rebase(settings.exclude, place, root or folder))
        if place == top:
            break
    return Settings()


def rebase(patterns: Sequence[str], base: Path, root: Path) -> tuple[str, ...]:
    """Exclude patterns that were written in the folder `base`, as they would be at `root`."""
    rebased = []
    for pattern in patterns:
        sign, body = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
        if "/" not in body.rstrip("/") or body.startswith("**/"):
            rebased.append(pattern)  # It matches at any depth.
            continue
        start = base
        if Path(body).is_relative_to(root):
            start, body = root, relative(Path(body), root)
        parts = list(Path(os.path.normpath(f"{glob.escape(str(start))}/{body}")).parts)
        for name in root.parts:
            if parts and parts[0] != "**" and not fnmatchcase(name, parts.pop(0)):
                break  # It names something outside the root.
        else:
            rebased.append(f"{sign}/{'/'.join(parts or ['**'])}")
    return tuple(rebased)


def merge(
    configured: Settings,
    *,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    exclude: Iterable[str] = (),
    unsafe: bool | None = None,
    enable: str | None = None,
    inference: bool | None = None,
    target: Iterable[str] = (),
) -> Settings:
    """The command line over the configuration. `ignore`, `exclude` and `target` add to it."""
    selected = names(select)
    return replace(
        configured,
        select=selected or configured.select,
        ignore=names([*(name for name in configured.ignore if name not in selected), *ignore]),
        exclude=(*configured.exclude, *exclude),
        unsafe=configured.unsafe if unsafe is None else unsafe,
        enable=precision(enable) if enable else configured.enable,
        inference=configured.inference if inference is None else inference,
        target={**configured.target, **targets(target)},
    )
