"""What a file or folder is, going by its name and its first lines."""

import re
from typing import Literal

Kind = Literal["python", "notebook", "support"]

VENDORED = "vendored"
GENERATED = "generated"
ENVIRONMENT = "virtual environment"
IGNORED = "ignored by git"
SUBMODULE = "another repository"
OUTSIDE = "link that leaves the repository"
CACHE = "cache"
"""Copies and caches that tools make. They are not worth a mention."""

_SUPPORT_SUFFIXES = (
    *(".sh", ".bash", ".slurm", ".sbatch", ".env"),
    *(".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp"),
)
_SUPPORT = re.compile(
    r"""(?x) pyproject\.toml | setup\.cfg | pipfile(?:\.lock)? | (?:poetry|uv|pdm)\.lock
    | pylock(?:\.[^.]+)?\.toml | \.env(?:\..+)?
    | [^/]*ruff[^/]*\.toml | tox\.ini | \.flake8 | \.isort\.cfg | \.?pylintrc | \.style\.yapf
    | \.editorconfig"""
)
_DOCKERFILE = re.compile(r"(?i)(?:^|[/.])(?:docker|container)file(?:[._-][^/]+)?$")
_CONFIG = re.compile(
    r"""(?xs) .*\.ya?ml
    | (?: .*(?:conf|cfg|args|param|setting|recipe).* | (?:.*/)?[^/]*train[^/]* ) \.json"""
)
"""Most other JSON files are data."""
_FOLDERS = {
    **dict.fromkeys(("vendor", "vendored", "_vendor", "_vendored", "node_modules"), VENDORED),
    **dict.fromkeys(
        ("third_party", "third-party", "thirdparty", "3rdparty", "3rd_party"), VENDORED
    ),
    **dict.fromkeys(("site-packages", "dist-packages", "__pypackages__"), ENVIRONMENT),
    **dict.fromkeys((".venv", "venv", ".tox", ".nox", ".eggs", ".pixi", ".direnv"), ENVIRONMENT),
    **dict.fromkeys((".git", ".hg", ".svn", ".ipynb_checkpoints", ".virtual_documents"), CACHE),
    **dict.fromkeys(("__pycache__", "__macosx", ".mypy_cache", ".pytest_cache"), CACHE),
    **dict.fromkeys((".ruff_cache", ".history"), CACHE),
}
_BUILD_OUTPUT = re.compile(
    r"(?:^|/)(?:build/(?:lib|bdist)(?:\.[^/]+)?|wandb/(?:offline-)?run-[^/]+)$"
)
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
"""A folder that holds one of these is an environment, whatever its name."""

_HEADER = re.compile(rb'(?:\xef\xbb\xbf)?(?:\s*#[^\r\n]*)*(?:\s*r?(\'\'\'|""").*?(?:\1|\Z))?', re.S)
_SHEBANG = re.compile(rb"#![^\n]*\b(?:i?python|uv run)")
_DO_NOT_EDIT = re.compile(rb"(?:do not|don't|never) (?:\w+ )?(?:edit|modify)")


def kind_of(path: str) -> Kind | None:
    folder, _, name = path.lower().rpartition("/")
    if name.endswith((".py", ".pyw", ".ipy")):
        return "python"
    if name.endswith(".ipynb"):
        return "notebook"
    if name.endswith(_SUPPORT_SUFFIXES) or is_dockerfile(name):
        return "support"
    if name.endswith((".txt", ".in")):
        is_list = "requirements" in name or "constraints" in name or folder.endswith("requirements")
        return "support" if is_list else None
    return "support" if _SUPPORT.fullmatch(name) or is_config(path) else None


def is_dockerfile(path: str) -> bool:
    return _DOCKERFILE.search(path) is not None


def is_config(path: str) -> bool:
    lower = path.lower()
    return lower.endswith((".yaml", ".yml", ".json")) and _CONFIG.fullmatch(lower) is not None


def may_be_script(path: str) -> bool:
    """Whether only its first line can tell if an executable file is Python."""
    return "." not in path.rpartition("/")[2] and kind_of(path) is None


def is_script(data: bytes) -> bool:
    return bool(_SHEBANG.match(data))


def folder_reason(folder: str) -> str | None:
    """Why a folder is passed over, if its name says that it holds none of the user's code."""
    if _BUILD_OUTPUT.search(folder):
        return GENERATED
    return _FOLDERS.get(folder.rpartition("/")[2].lower())


def is_generated(path: str, data: bytes) -> bool:
    """Whether a tool owns this Python file. A script exported from Colab is still the user's."""
    if path.endswith(("_pb2.py", "_pb2_grpc.py")):
        return True
    head = data[:2048].lower()
    if b"generated" not in head or not (header := _HEADER.match(head)):
        return False
    text = header[0]
    return b"@generated" in text or (b"generated" in text and bool(_DO_NOT_EDIT.search(text)))
