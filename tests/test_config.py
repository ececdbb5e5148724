"""Configuration files, and the command line over them."""

import pytest
from repositories import plain_environment, repository, write  # noqa: F401

from ampfix import api, config
from ampfix.errors import AmpfixError
from ampfix.settings import Settings
from ampfix.sources.discovery import discover

EVERY_KEY = """\
select = ["pin-output", "cast-loss"]
ignore = "cast-loss, from-numpy"
exclude = ["old"]
unsafe = true
enable = "float16"
target = { keras = 3, torch = "2.10" }
"""
SETTINGS = Settings(
    ("pin-output", "cast-loss"),
    ("cast-loss", "from-numpy"),
    ("old",),
    unsafe=True,
    enable="float16",
    target={"keras": "3", "torch": "2.10"},
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ampfix.toml", EVERY_KEY),
        ("ampfix.toml", "\ufeff" + EVERY_KEY.replace("\n", "\r\n")),
        ("ampfix.toml", f"[tool.ampfix]\n{EVERY_KEY}"),
        ("pyproject.toml", f'[project]\nname = "x"\n[tool.ampfix]\n{EVERY_KEY}'),
    ],
)
def test_every_key_is_read(tmp_path, name, text):
    assert api.load_settings([write(tmp_path, {name: text})]) == SETTINGS
    assert config.from_files({name: text.encode()}.get) == SETTINGS


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("selct = []", "unknown key 'selct'; did you mean 'select'?"),
        ("zzz = 1", "the choices are select, ignore"),
        ("select = [1]", "'select' must be a list of strings"),
        ('unsafe = "yes"', "true or false"),
        ('enable = "fp8"', "give bfloat16"),
        ('target = "keras"', "NAME=VERSION"),
        ('target = "torch>=2.4"', "NAME=VERSION"),
        ('target = ["kerass=3"]', "did you mean 'keras'?"),
        ("target = { tensorflow = 2.10 }", "in quotes"),
        ('plugin = ["x.py"]', "only --plugin"),
        ("unsafe =\xa0true", "the character there is NO-BREAK SPACE"),
        ("enable = \u201cbf16\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ("unsafe = true\rselect = []\r", "lone CR"),
        ("select = [", "ampfix.toml: "),
    ],
)
def test_bad_configuration_gets_one_line(text, reason):
    with pytest.raises(AmpfixError) as caught:
        config.parse("ampfix.toml", text.encode())
    assert reason in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        ("bfloat16", "BFLOAT16 bf16 BF16 mixed_bfloat16 bf16-mixed torch.bfloat16"),
        ("float16", "fp16 FP16 Float16 half 16-mixed mixed_float16"),
    ],
)
def test_a_precision_may_be_spelled_as_the_frameworks_do(meant, spellings):
    for text in spellings.split():
        assert config.parse("ampfix.toml", f'enable = "{text}"'.encode()).enable == meant
        assert config.merge(Settings(), enable=text).enable == meant


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("torch=2.4.0+cu121", {"torch": "2.4.0"}),
        ("PyTorch==2.5.0a0+872d972e41.nv24.08", {"torch": "2.5.0"}),
        ("pytorch_lightning==2.1", {"lightning": "2.1"}),
        ("torch=2.6.0.dev20241112", {"torch": "2.6.0"}),
        ("tensorflow-gpu = v2.16.0-rc1", {"tensorflow": "2.16.0"}),
        ("keras=3.x,tf==2.15.*", {"keras": "3", "tensorflow": "2.15"}),
    ],
)
def test_a_target_may_be_written_as_pip_lists_it(text, target):
    assert config.targets([text]) == target


def test_the_nearest_configuration_inside_the_repository_holds(tmp_path):
    write(tmp_path, {"ampfix.toml": "unsafe = true"})
    files = {
        "a/pyproject.toml": '[tool.ampfix]\nselect = ["x"]',
        "a/b/pyproject.toml": '[project]\ndependencies = ["ampfix"]',
        "c/pyproject.toml": '[tool.ampfix]\nselect = ["x"]',
        "c/ampfix.toml": 'select = ["y"]',
    }
    top = repository(tmp_path / "repo", files)
    assert api.load_settings([top]) == Settings()
    assert api.load_settings([top / "a/b"]).select == ("x",)
    assert api.load_settings([top / "c"]).select == ("y",)


def test_the_command_line_wins():
    merged = config.merge(
        SETTINGS,
        select=["from-numpy,a", "b"],
        ignore=["c"],
        exclude=["new"],
        unsafe=False,
        enable="bfloat16",
        target=["keras=2,tf==2.15"],
    )
    target = {"keras": "2", "torch": "2.10", "tensorflow": "2.15"}
    expected = ("from-numpy", "a", "b"), ("cast-loss", "c"), ("old", "new"), False, "bfloat16"
    assert merged == Settings(*expected, target)


@pytest.mark.parametrize("make", [write, repository])
@pytest.mark.parametrize(
    ("files", "here", "options"),
    [
        ({"ampfix.toml": 'exclude = ["src/old/*.py"]'}, ".", []),
        ({"ampfix.toml": 'exclude = ["*/old"]'}, "src", []),
        ({"src/ampfix.toml": 'exclude = ["./old/"]'}, "src", []),
        ({}, "src", ["old/a.py"]),
        ({}, ".", ["./src/old"]),
        ({}, "src/old", ["../old/a.py"]),
        ({}, ".", ["{top}/src/old"]),
    ],
)
def test_exclude_patterns_start_where_they_were_written(
    make, files, here, options, tmp_path, monkeypatch
):
    top = make(tmp_path / "[x]", files | {"src/old/a.py": "", "src/new/old/b.py": ""})
    monkeypatch.chdir(top / here)
    settings = api.load_settings([top / "src"], exclude=[o.format(top=top) for o in options])
    editable = discover([top / "src"], settings.exclude).editable
    assert [path.rpartition("/")[2] for path in editable] == ["b.py"]
