"""No run changes the user's files, and each reads back what it wrote."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from verify_support import ampfix, contents, need, probe, verifier, verify, write

from ampfix.errors import AmpfixError
from ampfix.verify.isolation import sandbox
from ampfix.verify.probe.mirror import LARGE

OLD = "old" * LARGE
"""Too large to be copied ahead of need."""

PLACES = """
    import os, sys
    from pathlib import Path

    top = sys.argv[1].removeprefix("top:")
    PLACES = {
        "repo/relative": "relative",
        "repo/absolute": f"{top}/repo/absolute",
        "repo/by_file": Path(__file__).resolve().parent / "by_file",
        "repo/resolved": Path("resolved").resolve(),
        "beside": "../beside",
        "elsewhere": f"{top}/elsewhere",
        "disk/linked": "linked",
        "disk/linked_absolutely": "linked_absolutely",
        "disk/up": "linked/../up",
    }
"""
FOLDERS = ["repo/relative", "repo/absolute", "repo/by_file", "repo/resolved", "beside", "elsewhere"]
FOLDERS += ["disk/linked", "disk/linked_absolutely", "disk/up"]


def state(folder):
    return contents(folder), {path: path.lstat().st_mode for path in folder.rglob("*")}


def lay_out(top, program, files):
    """The same files in folders that a program reaches in each of the ways in `PLACES`."""
    write(top, {f"{folder}/{name}": text for folder in FOLDERS for name, text in files.items()})
    write(top, {"repo/train.py": program, "repo/places.py": PLACES})
    (top / "repo/linked").symlink_to("../disk/linked")
    (top / "repo/linked_absolutely").symlink_to(top / "disk/linked_absolutely")


def run_unharmed(top, *arguments, **options):
    before = state(top)
    run, _ = probe(top / "repo", "train.py", f"top:{top}", *arguments, timeout=120, **options)
    assert run.status == "ok", run.printed
    assert state(top) == before
    return run


PYTHON_WRITES = """
    import glob, multiprocessing, os, shutil, sqlite3, subprocess, tarfile, tempfile
    from pathlib import Path
    from places import PLACES, top

    def save(path):
        Path(path).write_text("worker")

    def change(name, at):
        real = Path(top, name)
        files = {os.path.relpath(f"{d}/{f}", at) for d, _, names in os.walk(at) for f in names}
        assert {"big", "tree/a/b"} <= files and (at / "tree/a/b") in at.rglob("b")
        assert not (at / "big").is_symlink() and (at / "alias").is_symlink()
        assert (at / "big").lstat().st_size > 1000 and not (at / "new").exists()
        with open(at / "log", "a") as log:
            assert log.name == str(at / "log")
            log.write(" new")
        assert (real / "log").read_text() == "old new"
        (at / "alias").write_text("by a link")
        assert (at / "target").read_text() == "by a link"
        (at / "hard").write_text("new")
        os.link(at / "hard", at / "harder")
        os.makedirs(at / "new/1")
        with tempfile.NamedTemporaryFile("w", delete=False) as draft:
            draft.write("weights")
        os.replace(draft.name, at / "big")
        assert (real / "big").read_text() == "weights"
        os.symlink(real / "big", at / "new/latest")
        assert (at / "new/latest").read_text() == "weights"
        shutil.copytree(at / "tree", at / "copy", symlinks=True)
        with tarfile.open(at / "tree.tar", "w") as archive:
            archive.add(at / "tree")
            assert not any(member.issym() for member in archive)
        with Raises(OSError):
            os.rmdir(at / "tree/a")
        os.rename(at / "tree", at / "moved")
        (at / "moved/a/b").write_text("changed")
        shutil.rmtree(at / "moved")
        os.remove(at / "gone")
        os.truncate(at / "cut", 1)
        os.chmod(at / "cut", 0o700)
        assert (real / "cut").read_text() == "o" and (real / "copy/a/b").read_text() == "old"
        assert not {"gone", "tree", "moved"} & set(os.listdir(real))
        assert glob.glob(f"{real}/new/*/") == [f"{real}/new/1/"]
        folder = os.open(at, os.O_RDONLY)
        os.unlink("copy/a/b", dir_fd=folder)
        for database in (at / "runs.db", f"file:{at}/runs.db?mode=rwc"):
            with sqlite3.connect(database, uri=True) as connection:
                connection.execute("insert into runs values (2)")
        assert len(sqlite3.connect(real / "runs.db").execute("select * from runs").fetchall()) == 3
        subprocess.run(f"echo shell > {at}/new/said && rm {at}/cut", shell=True, check=True)
        subprocess.run(["cp", at / "new/said", at / "copied"], check=True)
        assert (real / "copied").read_text() == "shell\\n" and not (real / "cut").exists()
        subprocess.run(["cp", "-p", at / "copied", at / "best"], check=True)
        os.system(f"cp {at}/copied {at}/kept 2>&1 && echo new >> {at}/long")
        assert (real / "best").read_text() == (real / "kept/copied").read_text() == "shell\\n"
        assert (real / "long").read_text().endswith("oldnew\\n")

    class Raises:
        def __init__(self, kind):
            self.kind = kind
        def __enter__(self):
            pass
        def __exit__(self, kind, *_):
            assert kind and issubclass(kind, self.kind)
            return True

    if __name__ == "__main__":
        for name, place in PLACES.items():
            change(name, Path(place))
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                pool.apply(save, [f"{top}/elsewhere/{method}"])
            assert Path(top, "elsewhere", method).read_text() == "worker"
        os.makedirs(f"{top}/a/new/folder")
        os.chdir(f"{top}/a/new/folder")
        save("file")
        assert os.listdir(f"{top}/a/new/folder") == ["file"]
"""


def test_python_and_the_shell_write_to_the_runs_own_folder_by_every_kind_of_path(tmp_path):
    files = dict.fromkeys(["log", "target", "gone", "cut", "tree/a/b"], "old")
    lay_out(
        tmp_path, PYTHON_WRITES, files | dict.fromkeys(["big", "best", "kept/copied", "long"], OLD)
    )
    for folder in (tmp_path / name for name in FOLDERS):
        (folder / "alias").symlink_to("target")
        (folder / "hard").hardlink_to(folder / "big")
        with closing(sqlite3.connect(folder / "runs.db")) as database:
            database.executescript("create table runs (loss); insert into runs values (1)")
    run_unharmed(tmp_path)


@pytest.mark.parametrize("status", ["0", "3"])
def test_each_run_starts_from_the_same_files_and_its_own_are_kept_apart(tmp_path, status):
    program = """
        import os, sys, tempfile
        assert open("log").read() == "old"
        print(" new", end="", file=open("log", "a"))
        print("far", end="", file=open("../far", "w"))
        os.system("echo shell > notes")
        tempfile.mkstemp()
        os._exit(int(sys.argv[1]))
    """
    write(tmp_path / "repo", {"train.py": program, "log": "old", "notes": "old", "read": "old"})
    before = state(tmp_path)
    with verifier(tmp_path / "repo", "train.py", status) as opened:
        reference = opened.reference({})
        for run in (reference.run, opened.run({}, reference, "mixed")):
            assert (run.crash.summary if run.crash else "SystemExit: 0") == f"SystemExit: {status}"
            output = opened.output / run.name
            assert contents(output) == {
                output / "log": b"old new",
                output / "notes": b"shell\n",
                output / f"_elsewhere{tmp_path}/far": b"far",
            }
    assert state(tmp_path) == before


def test_a_write_that_is_not_redirected_is_refused_and_named(tmp_path):
    program = """
        import ctypes, os
        os.system("echo new | tee best.pt")
        os.system("dd if=/dev/null of=last.pt 2> /dev/null")
        assert ctypes.CDLL(None).open(b"best.pt", os.O_WRONLY) == -1
    """
    write(tmp_path, {"train.py": program, "best.pt": OLD, "last.pt": OLD})
    report = verify(tmp_path, "--", "train.py")
    assert report["migrated"]["status"] == "ok"
    assert all(word in str(report["notes"]) for word in ("best.pt", "last.pt", "--allow-write"))
    assert (tmp_path / "best.pt").read_text() == (tmp_path / "last.pt").read_text() == OLD


def test_an_allowed_folder_is_really_written_and_no_other(tmp_path):
    program = "import os\nos.system('echo new > out/big')\nopen('a', 'w')\nos.rename('b', 'out/b')"
    write(tmp_path, {"train.py": program, "out/big": OLD, "b": OLD})
    verify(tmp_path, "--allow-write", "out", "--", "train.py")
    assert (tmp_path / "out/big").read_text() == "new\n"
    assert (tmp_path / "out/b").read_text() == OLD and not (tmp_path / "out/b").is_symlink()
    assert sorted(os.listdir(tmp_path)) == ["b", "out", "train.py"]
    assert "absent" in ampfix(tmp_path, "verify", "--allow-write=absent", "train.py").stderr


def test_caches_devices_and_shared_memory_work_and_a_repository_in_a_cache_is_safe(
    tmp_path, monkeypatch
):
    program = """
        import multiprocessing.shared_memory as memory, os
        hub = os.environ["TORCH_HOME"] + "/hub"
        open(hub + "/checkpoints/resnet", "w")
        os.system(f"touch {os.environ['HF_HOME']}/hub/model; echo new > big; echo > /dev/null")
        open(os.environ["HF_HOME"] + "/mine", "w")
        open("small", "w")
        memory.SharedMemory(create=True, size=8).unlink()
    """
    repo = tmp_path / "torch/hub/repo"
    write(repo, {"train.py": program, "big": OLD, "small": "old", "../checkpoints/vgg": ""})
    write(tmp_path, {"hf/mine": "old"})
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    before = contents(tmp_path)
    assert probe(repo, "train.py")[0].status == "ok"
    cached = [tmp_path / "torch/hub/checkpoints/resnet", tmp_path / "hf/hub/model"]
    assert contents(tmp_path) == before | dict.fromkeys(cached, b"")


def test_a_large_folder_is_mirrored_only_when_it_is_written(tmp_path):
    program = """
        import os, posix, stat
        is_mirrored = lambda: not stat.S_ISLNK(posix.lstat("data").st_mode)
        assert sum(len(names) for _, _, names in os.walk(".")) == 1502
        os.makedirs("data", exist_ok=True)
        assert not is_mirrored()
        open("data/cache", "w")
        assert is_mirrored() and len(os.listdir("data")) == 1502
    """
    names = [*(f"data/{n}" for n in range(1500)), "data/inner/0"]
    write(tmp_path / "repo", {"train.py": program, **dict.fromkeys(names, "")})
    run_unharmed(tmp_path)


def test_without_a_sandbox_nothing_runs_unless_the_user_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "_landlock_version", lambda: 0)
    monkeypatch.setattr(sandbox, "_SANDBOX_EXEC", "absent")
    write(tmp_path, {"repo/train.py": "open('best.pt', 'w')", "repo/best.pt": OLD})
    with pytest.raises(AmpfixError, match="--no-sandbox"):
        run_unharmed(tmp_path)
    run_unharmed(tmp_path, is_sandboxed=False)


def test_no_folders_name_becomes_part_of_the_macos_profile():
    _, _, profile, *rest = sandbox.seatbelt_command(["python"], ['/a")(allow default'])
    assert profile.endswith('(deny file-write*) (allow file-write* (subpath (param "P0")))')
    assert rest == ["-D", 'P0=/a")(allow default', "python"]


LARGE_FILES = """
    import os, posix, sqlite3, stat, sys
    import h5py, numpy as np

    def is_copied(name):
        return not stat.S_ISLNK(posix.lstat(name).st_mode)

    tokens = np.memmap("tokens", offset=3)
    table = np.load("table.npy", mmap_mode="r+")
    file = open("text", "r+")
    assert bytes(tokens[:3]) == b"old" and table.sum() == 0 and file.read(3) == "old"
    assert not any(map(is_copied, ["tokens", "table.npy", "text"]))
    for name in ("read", "written"):
        database, h5 = sqlite3.connect(f"{name}.db"), h5py.File(f"{name}.h5", "a")
        assert database.execute("select count(*) from t").fetchone() == (1,) and h5["x"][0] == 0
    database.execute("insert into t values (2)")
    database.commit()
    h5["x"][0] = 1
    h5.close()
    assert sqlite3.connect("written.db").execute("select count(*) from t").fetchone() == (2,)
    assert h5py.File("written.h5")["x"][0] == 1
    assert not is_copied("read.db") and not is_copied("read.h5")
    view = tokens[3:]
    view[:3] = list(b"new")
    table += 1
    file.seek(3)
    file.write("new")
    file.close()
    assert open("tokens").read(12) == "oldoldnewold" and bytes(tokens[3:6]) == b"new"
    assert np.load("table.npy").all() and open("text").read(9) == "oldnewold"
"""


@pytest.mark.frameworks
def test_a_large_file_is_copied_only_when_it_is_written(tmp_path):
    need("numpy", "h5py")
    import h5py
    import numpy as np

    write(tmp_path / "repo", {"train.py": LARGE_FILES, "tokens": OLD, "text": OLD})
    np.save(tmp_path / "repo/table.npy", np.zeros(LARGE))
    for stem in (tmp_path / "repo/read", tmp_path / "repo/written"):
        with closing(sqlite3.connect(f"{stem}.db")) as database, h5py.File(f"{stem}.h5", "w") as h5:
            database.executescript(f"pragma journal_mode=wal; create table t as select '{OLD}'a")
            h5["x"] = np.zeros(LARGE)
    run_unharmed(tmp_path)


TORCH_WRITES = """
    import h5py, numpy as np, safetensors.torch as safe, torch
    from places import PLACES, top

    assert not isinstance(0, safe.safe_open | None)
    model = torch.nn.Linear(2, 2)
    scripted, traced = torch.jit.script(model), torch.jit.trace(model, torch.ones(2))
    function = torch.jit.trace(lambda x: x + 1, torch.ones(2))
    for name, at in PLACES.items():
        real = f"{top}/{name}"
        torch.save(model.state_dict(), f"{at}/0")
        model.load_state_dict(torch.load(f"{real}/0", mmap=True))
        scripted.save(f"{at}/1")
        torch.jit.save(traced, f"{at}/2")
        function.save(f"{at}/3")
        for number in (1, 2, 3):
            torch.jit.load(f"{real}/{number}")
        safe.save_file(model.state_dict(), f"{at}/4")
        model.load_state_dict(safe.load_file(f"{real}/4"))
        for mode in "wa":
            with h5py.File(f"{at}/5", mode) as file:
                file[mode] = 1
        assert list(h5py.File(f"{real}/5")) == ["a", "w"]
        np.ones(2).tofile(f"{at}/6")
        assert np.fromfile(f"{real}/6").sum() == 2
        torch.from_file(f"{at}/6", shared=True, size=2, dtype=torch.float64).zero_()
        assert np.fromfile(f"{real}/6").sum() == 0
        assert torch.from_file(f"{at}/a.keras", True, 1, dtype=torch.uint8) == ord("o")
    with torch.profiler.profile() as profile:
        model(torch.ones(2))
    profile.export_chrome_trace(f"{top}/trace.json")
    assert open(f"{top}/trace.json").read()
    assert len(list(torch.utils.data.DataLoader(torch.ones(4, 2), num_workers=1))) == 4
    torch.distributed.init_process_group("gloo", f"file://{top}/store", rank=0, world_size=1)
"""

TENSORFLOW_WRITES = """
    import glob, tensorflow as tf, keras
    from places import PLACES, top

    module = tf.Module()
    module.weight = tf.Variable(1.0)
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    checkpoint = tf.train.Checkpoint(module=module)
    del PLACES["disk/up"]  # TensorFlow takes `..` by the letter.
    for name, at in PLACES.items():
        real = f"{top}/{name}"
        checkpoint.write(f"{at}/ckpt")
        checkpoint.read(f"{real}/ckpt").assert_consumed()
        manager = tf.train.CheckpointManager(checkpoint, f"{at}/kept", max_to_keep=1)
        manager.save(), manager.save()
        assert len(glob.glob(f"{real}/kept/*.index")) == 1
        checkpoint.restore(tf.train.latest_checkpoint(f"{real}/kept")).assert_consumed()
        tf.saved_model.save(module, f"{at}/export")
        assert tf.saved_model.load(f"{real}/export").weight == 1
        with tf.summary.create_file_writer(f"{at}/logs").as_default():
            tf.summary.write("loss", 1.0, step=0)
        assert tf.io.gfile.glob(f"{real}/logs/events*")
        with tf.io.TFRecordWriter(f"{at}/0") as writer:
            writer.write(b"new")
        assert list(tf.data.TFRecordDataset([f"{real}/0"])) == [b"new"]
        tf.io.write_file(f"{at}/1", "new")
        with tf.io.gfile.GFile(f"{at}/1", "a") as file:
            file.write("er")
        tf.io.gfile.copy(f"{at}/1", f"{at}/2", overwrite=True)
        tf.io.gfile.rename(f"{at}/2", f"{at}/3", overwrite=True)
        assert tf.io.read_file(f"{real}/3") == b"newer"
        tf.io.gfile.rmtree(f"{at}/tree")
        assert not tf.io.gfile.exists(f"{real}/tree")
        for file in ("a.keras", "a.weights.h5"):
            (model.save if file == "a.keras" else model.save_weights)(f"{at}/{file}")
            model.load_weights(f"{real}/{file}")
"""


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("framework", "program"),
    [("torch", TORCH_WRITES), ("tensorflow", TENSORFLOW_WRITES)],
    ids=["torch", "tf"],
)
def test_native_writers_are_redirected_and_read_back(tmp_path, framework, program):
    need(framework, "h5py", "safetensors")
    names = [*"0123456", "ckpt.index", "a.keras", "a.weights.h5", "tree/a/b", "logs/old"]
    names += ["export/saved_model.pb", "export/fingerprint.pb", "export/variables/variables.index"]
    lay_out(tmp_path, program, dict.fromkeys(names, "old" * (LARGE // 3 + 1)))
    run_unharmed(tmp_path)


def test_a_full_temporary_folder_is_named_and_not_blamed_on_the_program(tmp_path, monkeypatch):
    write(tmp_path, {"train.py": "raise OSError(28, 'No space left on device')"})
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: usage)
    with pytest.raises(AmpfixError, match="set TMPDIR"):
        probe(tmp_path, "train.py")
