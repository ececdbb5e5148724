"""The real code that ampfix is measured on. None of it is kept in this repository.

Run as a script, this fetches the pinned libraries with pip, and prints the commands that clone the
applications.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

DEFAULT_FOLDER = Path(__file__).resolve().parent.parent / ".corpus"

LIBRARIES = {
    "keras-unet": "0.1.2",
    "segmentation-models": "1.0.1",
    "deepctr": "0.9.4",
    "deepctr-torch": "0.3.0",
    "deepxde": "1.15.0",
    "ultralytics": "8.4.190",
    "timm": "1.0.31",
    "monai": "1.6.1",
    "tf-models-official": "2.20.0",
    "transformers": "4.46.3",
}


@dataclass(frozen=True, slots=True)
class Application:
    repository: str
    commit: str
    framework: Literal["keras", "torch"]

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


APPLICATIONS = (
    Application(
        "dragen1860/TensorFlow-2.x-Tutorials", "9861a308283d17693d497fdfaab20b92c0b26d08", "keras"
    ),
    Application(
        "YunYang1994/TensorFlow2.0-Examples", "299fd6689f242d0f647a96b8844e86325e9fcb46", "keras"
    ),
    Application("marload/DeepRL-TensorFlow2", "876266d9a5fcf7d8a7c7e3afd8b110085b32b615", "keras"),
    Application(
        "divamgupta/image-segmentation-keras", "1b2ba53ae49387c2d1abbd9a2f4a9a45eea6912f", "keras"
    ),
    Application("qqwweee/keras-yolo3", "e6598d13c703029b2686bc2eb8d5c09badf42992", "keras"),
    Application("pierluigiferrari/ssd_keras", "3ac9adaf3889f1020d74b0eeefea281d5e82f353", "keras"),
    Application(
        "davidADSP/Generative_Deep_Learning_2nd_Edition",
        "9b1048dbe0d698b486ed16d529cf16fcd3aea29d",
        "keras",
    ),
    Application(
        "fchollet/deep-learning-with-python-notebooks",
        "dea84a4e12cc3bb3cb61ce952a0168bca113d315",
        "keras",
    ),
    Application(
        "facebookresearch/VideoPose3D", "1afb1ca0f1237776518469876342fc8669d3f6a9", "torch"
    ),
    Application("mkocabas/VIBE", "851f779407445b75cd1926402f61c931568c6947", "torch"),
    Application("Khrylx/PyTorch-RL", "72069237b4d86bcb9675b899ea94228019a4f003", "torch"),
    Application("BY571/DQN-Atari-Agents", "9ddff988ef2516e4752c0296cc88b06bb0221400", "torch"),
    Application(
        "patrickloeber/pytorchTutorial", "69637721ed9fa2ccf81a1093a928a52bbb591439", "torch"
    ),
    Application("yunjey/pytorch-tutorial", "0500d3df5a2a8080ccfccbc00aca0eacc21818db", "torch"),
    Application("milesial/Pytorch-UNet", "21d7850f2af30a9695bbeea75f3136aa538cfc4a", "torch"),
    Application(
        "BY571/Deep-Reinforcement-Learning-Algorithm-Collection",
        "2a5f37ce65da561a8e11cd7bbd03b62038e6ccba",
        "torch",
    ),
)

# What ampfix reads. Weights, images and data stay behind when a project is copied.
_TEXT = {
    ".py",
    ".ipynb",
    ".txt",
    ".toml",
    ".cfg",
    ".sh",
    ".yml",
    ".yaml",
    ".gitignore",
    "Dockerfile",
}


def library(name: str, folder: Path) -> Path:
    """The unpacked wheel of `name` in `folder`, fetched unless it is there already."""
    version, target = LIBRARIES[name], folder / name
    if any(target.glob(f"*-{version}.dist-info")):
        return target
    if target.exists():
        sys.exit(f"{target} does not hold {name} {version}; move it away and run this again")
    print(f"fetching {name} {version}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        download += ["--only-binary", ":all:", "--ignore-requires-python", "--dest", scratch]
        done = subprocess.run([*download, f"{name}=={version}"], capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"pip could not fetch {name} {version}:\n{done.stderr.strip()}")
        (wheel,) = Path(scratch).glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(Path(scratch, name))
        Path(scratch, name).rename(target)
    return target


def application(app: Application, folder: Path) -> Path:
    """The user's clone of `app`. Labels are line numbers, so it must be at the pinned commit."""
    clone = folder / app.name
    if not clone.is_dir():
        sys.exit(f"{clone} is missing. To get it:\n{clone_command(app, folder)}")
    if (clone / ".git").exists():
        head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=clone, capture_output=True)
        if head.stdout.decode().strip() != app.commit:
            sys.exit(f"{clone} is not at commit {app.commit}")
    return clone


def clone_command(app: Application, folder: Path) -> str:
    clone = shlex.quote(str(folder / app.name))
    url = f"https://github.com/{app.repository}"
    return f"git clone -q {url} {clone} && git -C {clone} checkout -q {app.commit}"


def copy(project: Path, target: Path, files: Iterable[Path] | None = None) -> Path:
    """Copy the text of `project`, or only `files` in it, into a repository of its own.

    Being one keeps the ignore rules and settings of any enclosing repository away from the tools.
    """
    target.mkdir(parents=True)
    for file in project.rglob("*") if files is None else files:
        path = file.relative_to(project)
        if (file.suffix or file.name) in _TEXT and ".git" not in path.parts and file.is_file():
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target / path)
    subprocess.run(["git", "init", "--quiet"], cwd=target, check=True)
    return target


def program(name: str) -> str:
    """The program `name`, from this interpreter's environment or else from the PATH."""
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    return found or sys.exit(f"{name} is not installed")


def add_folder_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--corpus",
        type=Path,
        default=DEFAULT_FOLDER,
        metavar="DIR",
        help="where the libraries are kept; missing ones are fetched (default: .corpus)",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LIBRARY", help="default: all of them")
    add_folder_option(parser)
    parser.add_argument(
        "--apps", type=Path, metavar="DIR", help="only print how to clone the applications into DIR"
    )
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in LIBRARIES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(LIBRARIES)}")
    if args.apps:
        print("\n".join(clone_command(app, args.apps) for app in APPLICATIONS))
        return
    for name in args.names or LIBRARIES:
        print(library(name, args.corpus))


if __name__ == "__main__":
    main()
