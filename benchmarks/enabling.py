"""The share of real training programs that `--enable` switches on, or tells their own flag.

Every program that ampfix lists as training counts, as does each that enabling.csv labels `enable`.
Those that it labels `leave` do not: an expert would keep them in float32. It is model-labelled.
The repositories in `UNLABELLED` are counted apart, with every rule: a crash refuses a program.
"""

import argparse
import csv
import gc
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import corpus

from ampfix import api
from ampfix.settings import Precision, Settings

LABELS = Path(__file__).with_name("enabling.csv")
TARGET = {"torch": "2.13", "tensorflow": "2.22", "keras": "3.16"}
TARGET |= {"lightning": "2.6", "transformers": "5.27"}
PROGRAMS = {
    "victoresque/pytorch-template": ["."],
    "ashleve/lightning-hydra-template": ["."],
    "karpathy/minGPT": ["."],
    "karpathy/makemore": ["."],
    "rasbt/LLMs-from-scratch": ["."],
    "lucidrains/denoising-diffusion-pytorch": ["."],
    "huggingface/accelerate": ["examples"],
    "keras-team/keras-core": ["examples/keras_io", "guides"],
}
"""Each repository, with the folders that hold its programs."""

UNLABELLED = """
    AntixK/PyTorch-VAE Diego999/pyGAT LynnHo/CycleGAN-Tensorflow-2 titu1994/LSTM-FCN wau/keras-rl2
    abhisheksuran/Reinforcement_Learning facebookresearch/ConvNeXt facebookresearch/moco sfujim/TD3
    huangtinglin/NGCF-PyTorch hunglc007/tensorflow-yolov4-tflite karpathy/llama2.c karpathy/nanoGPT
    krasserm/super-resolution kuangliu/pytorch-cifar openai/improved-diffusion
    philipperemy/keras-tcn salesforce/awd-lstm-lm thuml/Time-Series-Library
    weiaicunzai/pytorch-cifar100 zhouhaoyi/Informer2020
""".split()  # noqa: SIM905


def copy_programs(clone: Path, folders: list[str], target: Path) -> Path:
    """Keras Core became Keras 3, so its examples are given that name."""
    files = [file for folder in folders for file in (clone / folder).rglob("*")]
    corpus.copy(clone, target, files)
    for file in target.rglob("*.py") if clone.name == "keras-core" else ():
        code = file.read_bytes().replace(b"import keras_core as keras", b"import keras")
        file.write_bytes(code.replace(b"keras_core", b"keras"))
    return target


def states(project: Path, precision: Precision, is_labelled: bool) -> dict[str, str]:
    """The labelled ones are read with the two rules that `enable-amp` itself relies on."""
    rules = ("loss-scale", "bce-autocast") if is_labelled else ()
    settings = Settings(rules, enable=precision, target=TARGET)
    programs = api.analyse([project], settings).result.programs
    gc.collect()
    return {program.path: program.state for program in programs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apps", type=Path, help="the applications, as corpus.py --apps clones them")
    parser.add_argument("programs", type=Path, help=f"clones of {', '.join(PROGRAMS)}")
    parser.add_argument("--unlabelled", action="store_true", help="measure those, in `programs`")
    args = parser.parse_args()
    clones = {corpus.application(app, args.apps): ["."] for app in corpus.APPLICATIONS}
    clones |= {args.programs / name.partition("/")[2]: found for name, found in PROGRAMS.items()}
    if args.unlabelled:
        clones = {args.programs / name.partition("/")[2]: ["."] for name in UNLABELLED}
    with LABELS.open(encoding="utf-8") as file:
        labels = {(row["project"], row["path"]): row["label"] for row in csv.DictReader(file)}
    tallies: dict[Precision, Counter[str]] = {"bfloat16": Counter(), "float16": Counter()}
    with tempfile.TemporaryDirectory() as scratch:
        for clone, folders in clones.items():
            if not clone.is_dir():
                sys.exit(f"{clone} is missing")
            project = copy_programs(clone, folders, Path(scratch, "project"))
            own = {path: label for (name, path), label in labels.items() if name == clone.name}
            for precision, tally in tallies.items():
                for path, state in (
                    dict.fromkeys(own, "unlisted") | states(project, precision, not args.unlabelled)
                ).items():
                    if own.get(path) == "leave":
                        tally["enabled, though an expert would not"] += state == "enabled"
                    elif state != "not-training" or path in own:
                        tally[state] += 1
                        if state not in ("enabled", "flag", "already-on"):
                            print(f"{precision}: {clone.name}/{path}: {state}")
            shutil.rmtree(project)
    for precision, tally in tallies.items():
        total = tally.total() - tally["enabled, though an expert would not"]
        met = tally["enabled"] + tally["flag"] + tally["already-on"]
        print(f"{precision}: {met} of {total} ({met / total:.1%}); {dict(tally.most_common())}")


if __name__ == "__main__":
    main()
