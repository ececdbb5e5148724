"""The functions of each library that open a file from native code, and how they use it."""

from __future__ import annotations

from typing import NamedTuple

READ, WRITE, UPDATE, CREATE, REMOVE = "read", "write", "update", "create", "remove"
FOLDER, CHECKPOINT = "folder", "checkpoint"


class Argument(NamedTuple):
    """An argument that names a file."""

    function: str
    position: int
    keyword: str
    use: str
    mode_at: int | None = None
    """The position of a `mode`, which if given overrides `use`."""


_TF = "tensorflow.python"
PATH_ARGUMENTS: dict[str, list[Argument]] = {
    "torch.serialization": [Argument("_open_zipfile_writer_file.__init__", 1, "name", WRITE)],
    "torch.autograd.profiler": [Argument("profile.export_chrome_trace", 1, "path", WRITE)],
    "torch.jit._script": [
        Argument("RecursiveScriptModule.save", 1, "f", WRITE),
        Argument("RecursiveScriptModule._save_for_lite_interpreter", 1, "f", WRITE),
        Argument("ScriptFunction.save", 1, "filename", WRITE),
    ],
    "torch._C": [
        Argument("ScriptModule.save", 1, "filename", WRITE),
        Argument("import_ir_module", 1, "filename", READ),
        Argument("PyTorchFileWriter.__init__", 1, "file_name", WRITE),
        Argument("PyTorchFileReader.__init__", 1, "file_name", READ),
    ],
    "torch.onnx": [Argument("export", 2, "f", WRITE)],
    "torch.distributed": [Argument("FileStore.__init__", 1, "file_name", UPDATE)],
    "onnx.checker": [Argument("check_model", 0, "model", READ)],
    "onnxruntime": [Argument("InferenceSession.__init__", 1, "path_or_bytes", READ)],
    "h5py": [Argument("File.__init__", 1, "name", READ, 2), Argument("is_hdf5", 0, "fname", READ)],
    "tables": [Argument("File.__init__", 1, "filename", READ, 2)],
    "safetensors": [
        Argument("serialize_file", 1, "filename", WRITE),
        Argument("safe_open", 0, "filename", READ),
    ],
    "tokenizers": [
        Argument("Tokenizer.save", 1, "path", WRITE),
        Argument("Tokenizer.from_file", 0, "path", READ),
    ],
    "pyarrow": [
        Argument("OSFile", 0, "path", READ, 1),
        Argument("memory_map", 0, "path", READ, 1),
        Argument("input_stream", 0, "source", READ),
        Argument("output_stream", 0, "source", WRITE),
        Argument("ipc.new_file", 0, "sink", WRITE),
        Argument("ipc.new_stream", 0, "sink", WRITE),
    ],
    "pyarrow.feather": [
        Argument("write_feather", 1, "dest", WRITE),
        Argument("read_table", 0, "source", READ),
    ],
    "pyarrow.parquet": [
        Argument("ParquetWriter.__init__", 1, "where", WRITE),
        Argument("ParquetFile.__init__", 1, "source", READ),
        Argument("read_table", 0, "source", READ),
    ],
    "cv2": [Argument("imwrite", 0, "filename", WRITE), Argument("imread", 0, "filename", READ)],
    f"{_TF}.lib.io._pywrap_file_io": [
        *[
            Argument(name, 0, "", READ)
            for name in (
                *("FileExists", "IsDirectory", "Stat", "GetChildren", "GetMatchingFiles"),
                *("ReadFileToString", "CopyFile"),
            )
        ],
        *[Argument(name, 0, "", CREATE) for name in ("CreateDir", "RecursivelyCreateDir")],
        *[Argument(name, 0, "", REMOVE) for name in ("DeleteFile", "RenameFile")],
        Argument("RenameFile", 1, "", REMOVE),
        Argument("CopyFile", 1, "", UPDATE),
        Argument("WriteStringToFile", 0, "", WRITE),
        Argument("WritableFile.__init__", 1, "", WRITE, 2),
        Argument("BufferedInputStream.__init__", 1, "", READ),
    ],
    f"{_TF}.lib.io.tf_record": [Argument("TFRecordWriter.__init__", 1, "path", WRITE)],
    f"{_TF}.ops.gen_io_ops": [
        Argument("write_file", 0, "filename", WRITE),
        Argument("read_file", 0, "filename", READ),
        Argument("matching_files", 0, "pattern", READ),
    ],
    f"{_TF}.ops.gen_summary_ops": [Argument("create_summary_file_writer", 1, "logdir", FOLDER)],
    f"{_TF}.data.ops.readers": [Argument("TFRecordDatasetV2.__init__", 1, "filenames", READ)],
    f"{_TF}.data.ops.dataset_ops": [
        Argument("DatasetV2.cache", 1, "filename", CREATE),
        Argument("DatasetV2.save", 1, "path", FOLDER),
    ],
    f"{_TF}.training.py_checkpoint_reader": [
        Argument("NewCheckpointReader", 0, "filepattern", READ)
    ],
    f"{_TF}.checkpoint.checkpoint": [
        Argument("TrackableSaver.save", 1, "file_prefix", CHECKPOINT),
        Argument("TrackableSaver.restore", 1, "save_path", READ),
    ],
    f"{_TF}.saved_model.save": [Argument("save_and_return_nodes", 1, "export_dir", FOLDER)],
    f"{_TF}.saved_model.load": [Argument("load_partial", 0, "export_dir", READ)],
}
