"""The download and compiler caches of the frameworks, which a run may really write to."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from ampfix.verify.probe.mirror import is_below


def _folder(variable: str, default: str) -> str:
    return os.path.expanduser(os.environ.get(variable) or default)


def writable_caches(protected: Sequence[str]) -> list[str]:
    """Their real paths. If a cache contains a `protected` path, only its other entries count."""
    cache = _folder("XDG_CACHE_HOME", "~/.cache")
    hub, keras = _folder("HF_HOME", f"{cache}/huggingface"), _folder("KERAS_HOME", "~/.keras")
    downloads = [
        _folder("HF_HUB_CACHE", _folder("HUGGINGFACE_HUB_CACHE", f"{hub}/hub")),
        *(_folder(f"HF_{n.upper()}_CACHE", f"{hub}/{n}") for n in ("datasets", "modules", "xet")),
        f"{_folder('TORCH_HOME', f'{cache}/torch')}/hub",
        f"{keras}/datasets",
        f"{keras}/models",
    ]
    others = [
        _folder("TRANSFORMERS_CACHE", f"{hub}/transformers"),
        _folder("HF_ASSETS_CACHE", f"{hub}/assets"),
        _folder("TFDS_DATA_DIR", "~/tensorflow_datasets"),
        _folder("KAGGLEHUB_CACHE", f"{cache}/kagglehub"),
        _folder("SCIKIT_LEARN_DATA", "~/scikit_learn_data"),
        _folder("TORCH_EXTENSIONS_DIR", f"{cache}/torch_extensions"),
        _folder("TRITON_CACHE_DIR", "~/.triton/cache"),
        _folder("CUDA_CACHE_PATH", "~/.nv/ComputeCache"),
        *(f"{cache}/{name}" for name in ("torch/kernels", "matplotlib", "clip", "whisper")),
    ]
    found: list[str] = []
    # A script in the home folder does not make the caches there part of its repository.
    home = os.path.realpath(os.path.expanduser("~"))
    protected = [path for path in protected if not is_below(home, [path])]
    for folder in (*downloads, *others):
        if is_below(real := os.path.realpath(folder), protected):
            continue
        # The sandbox can only allow a folder that exists.
        with contextlib.suppress(OSError):
            if folder in downloads:
                os.makedirs(real, exist_ok=True)
            found += _without(real, protected) if os.path.isdir(real) else ()
    return found


def _without(path: str, protected: Sequence[str]) -> Iterator[str]:
    if not any(is_below(kept, [path]) for kept in protected):
        yield path
    elif path not in protected:
        for entry in list(os.scandir(path)):
            yield from () if entry.is_symlink() else _without(entry.path, protected)
