"""Sends the libraries that open files from native code to the mirror.

A relative path to a new file needs no hook, since the program runs in the mirror. These serve
absolute paths and existing files. A write by any other native code is refused by the sandbox.
"""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Callable
from typing import Any, NamedTuple

from . import large_files
from .databases import Databases
from .mirror import Mirror
from .patching import Alias, Function, ImportWatcher, around
from .redirection import Redirection, direct, is_path
from .torch.functions import around_builtin

READ, WRITE, UPDATE, CREATE, REMOVE = "read", "write", "update", "create", "remove"
FOLDER, CHECKPOINT = "folder", "checkpoint"
_MODES = {"r": READ, "w": WRITE, "x": CREATE}


class _Path(NamedTuple):
    """An argument that names a file."""

    function: str
    position: int
    keyword: str
    use: str
    mode_at: int | None = None
    """The position of a `mode`, which if given overrides `use`."""


_TF = "tensorflow.python"
_PATHS: dict[str, list[_Path]] = {
    "torch.serialization": [_Path("_open_zipfile_writer_file.__init__", 1, "name", WRITE)],
    "torch.autograd.profiler": [_Path("profile.export_chrome_trace", 1, "path", WRITE)],
    "torch.jit._script": [
        _Path("RecursiveScriptModule.save", 1, "f", WRITE),
        _Path("RecursiveScriptModule._save_for_lite_interpreter", 1, "f", WRITE),
        _Path("ScriptFunction.save", 1, "filename", WRITE),
    ],
    "torch._C": [
        _Path("ScriptModule.save", 1, "filename", WRITE),
        _Path("import_ir_module", 1, "filename", READ),
        _Path("PyTorchFileWriter.__init__", 1, "file_name", WRITE),
        _Path("PyTorchFileReader.__init__", 1, "file_name", READ),
    ],
    "torch.onnx": [_Path("export", 2, "f", WRITE)],
    "torch.distributed": [_Path("FileStore.__init__", 1, "file_name", UPDATE)],
    "onnx.checker": [_Path("check_model", 0, "model", READ)],
    "onnxruntime": [_Path("InferenceSession.__init__", 1, "path_or_bytes", READ)],
    "h5py": [_Path("File.__init__", 1, "name", READ, 2), _Path("is_hdf5", 0, "fname", READ)],
    "tables": [_Path("File.__init__", 1, "filename", READ, 2)],
    "safetensors": [
        _Path("serialize_file", 1, "filename", WRITE),
        _Path("safe_open", 0, "filename", READ),
    ],
    "tokenizers": [
        _Path("Tokenizer.save", 1, "path", WRITE),
        _Path("Tokenizer.from_file", 0, "path", READ),
    ],
    "pyarrow": [
        _Path("OSFile", 0, "path", READ, 1),
        _Path("memory_map", 0, "path", READ, 1),
        _Path("input_stream", 0, "source", READ),
        _Path("output_stream", 0, "source", WRITE),
        _Path("ipc.new_file", 0, "sink", WRITE),
        _Path("ipc.new_stream", 0, "sink", WRITE),
    ],
    "pyarrow.feather": [
        _Path("write_feather", 1, "dest", WRITE),
        _Path("read_table", 0, "source", READ),
    ],
    "pyarrow.parquet": [
        _Path("ParquetWriter.__init__", 1, "where", WRITE),
        _Path("ParquetFile.__init__", 1, "source", READ),
        _Path("read_table", 0, "source", READ),
    ],
    "cv2": [_Path("imwrite", 0, "filename", WRITE), _Path("imread", 0, "filename", READ)],
    f"{_TF}.lib.io._pywrap_file_io": [
        *[
            _Path(name, 0, "", READ)
            for name in (
                *("FileExists", "IsDirectory", "Stat", "GetChildren", "GetMatchingFiles"),
                *("ReadFileToString", "CopyFile"),
            )
        ],
        *[_Path(name, 0, "", CREATE) for name in ("CreateDir", "RecursivelyCreateDir")],
        *[_Path(name, 0, "", REMOVE) for name in ("DeleteFile", "RenameFile")],
        _Path("RenameFile", 1, "", REMOVE),
        _Path("CopyFile", 1, "", UPDATE),
        _Path("WriteStringToFile", 0, "", WRITE),
        _Path("WritableFile.__init__", 1, "", WRITE, 2),
        _Path("BufferedInputStream.__init__", 1, "", READ),
    ],
    f"{_TF}.lib.io.tf_record": [_Path("TFRecordWriter.__init__", 1, "path", WRITE)],
    f"{_TF}.ops.gen_io_ops": [
        _Path("write_file", 0, "filename", WRITE),
        _Path("read_file", 0, "filename", READ),
        _Path("matching_files", 0, "pattern", READ),
    ],
    f"{_TF}.ops.gen_summary_ops": [_Path("create_summary_file_writer", 1, "logdir", FOLDER)],
    f"{_TF}.data.ops.readers": [_Path("TFRecordDatasetV2.__init__", 1, "filenames", READ)],
    f"{_TF}.data.ops.dataset_ops": [
        _Path("DatasetV2.cache", 1, "filename", CREATE),
        _Path("DatasetV2.save", 1, "path", FOLDER),
    ],
    f"{_TF}.training.py_checkpoint_reader": [_Path("NewCheckpointReader", 0, "filepattern", READ)],
    f"{_TF}.checkpoint.checkpoint": [
        _Path("TrackableSaver.save", 1, "file_prefix", CHECKPOINT),
        _Path("TrackableSaver.restore", 1, "save_path", READ),
    ],
    f"{_TF}.saved_model.save": [_Path("save_and_return_nodes", 1, "export_dir", FOLDER)],
    f"{_TF}.saved_model.load": [_Path("load_partial", 0, "export_dir", READ)],
}


def redirect(mirror: Mirror, written: str) -> Redirection:
    """From here on, this process reads and writes the mirror. See `Databases` for `written`."""
    redirection = Redirection(mirror)
    redirection.install()
    _Libraries(redirection).install()
    databases = Databases(redirection, written)
    ImportWatcher({"_sqlite3": databases.patch_sqlite, "h5py": databases.patch_h5py}).install()
    return redirection


class _Libraries:
    def __init__(self, redirection: Redirection) -> None:
        self._mirror = mirror = redirection.mirror
        self._is_unwritten = redirection.is_unwritten
        self._locators: dict[str, Callable[[str], str]] = {
            READ: mirror.for_reading,
            WRITE: functools.partial(mirror.for_writing, keep=False),
            UPDATE: mirror.for_writing,
            FOLDER: mirror.for_writing,
            CREATE: functools.partial(mirror.resolve, follow=False),
            REMOVE: redirection.entry,
            CHECKPOINT: self._checkpoint,
        }

    def _checkpoint(self, prefix: str) -> str:
        """TensorFlow renames the data into place, but opens the index."""
        self._mirror.for_writing(f"{prefix}.index", keep=False)
        return self._mirror.resolve(prefix, follow=False)

    def install(self) -> None:
        hooks: dict[str, Function] = dict.fromkeys(_PATHS, self._patch)
        hooks["numpy"] = functools.partial(large_files.patch_memmap, self._is_unwritten)
        hooks["torch"] = self._patch_mappings
        ImportWatcher(hooks).install()

    def _patch_mappings(self, torch: Any) -> None:
        """A shared mapping opens its file for update. That of a large one stays private."""

        def map_file(
            original: Function, filename: Any, shared: Any = False, *a: Any, **k: Any
        ) -> Any:
            shared = bool(shared) and not self._is_unwritten(filename)
            return original(self._locate(filename, UPDATE if shared else READ), shared, *a, **k)

        around_builtin(torch, "from_file")(map_file)
        around(torch.UntypedStorage, "from_file")(map_file)

    def _patch(self, module: Any) -> None:
        for path in _PATHS[module.__name__]:
            *way, name = path.function.split(".")
            owner = functools.reduce(lambda outer, part: getattr(outer, part, None), way, module)
            original = getattr(owner, name, None)
            call = functools.partial(self._call, path)
            if isinstance(original, type):
                setattr(owner, name, Alias(name, (), {"real": original, "construct": call}))
            else:
                around(owner, name)(call)
        # TensorFlow's own would follow the placeholders, and be refused.
        around(module, "DeleteRecursively")(_remove_tree)

    def _call(self, path: _Path, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        use, given = path.use, list(args)
        if path.mode_at and (mode := (given[path.mode_at :] or [kwargs.get("mode")])[0]):
            mode = os.fsdecode(mode)  # TensorFlow gives bytes.
            use = UPDATE if mode.startswith("r") and "+" in mode else _MODES.get(mode[0], UPDATE)
        if len(given) > path.position:
            given[path.position] = self._locate(given[path.position], use)
        elif path.keyword in kwargs:
            kwargs[path.keyword] = self._locate(kwargs[path.keyword], use)
        return original(*given, **kwargs)

    def _locate(self, given: Any, use: str) -> Any:
        if isinstance(given, list):
            return [self._locate(item, use) for item in given]
        path = given.numpy() if type(given).__name__ == "EagerTensor" else given
        if not is_path(path) or "://" in (name := os.fsdecode(path)) or "\0" in name:
            return given
        with direct():
            found = self._locators[use](name)
        # A relative path now leads to the same file, and the library may hand it back.
        is_relative = not name.startswith("/") and self._mirror.holds(os.getcwd())
        if found == name or (is_relative and self._mirror.holds(found)):
            return given
        return os.fsencode(found) if isinstance(path, bytes) else found


def _remove_tree(original: Function, path: bytes) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    else:
        original(path)
