"""Settings as users type them."""

from pathlib import Path

import pytest

from mutfuzz.campaign.settings import load_settings
from mutfuzz.mutate.recipe import seed_spec
from mutfuzz.support.errors import MutfuzzError


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.delenv("SCRATCH", raising=False)

    def write(text):
        (tmp_path / "mine.yaml").write_text(text + "\n")
        return tmp_path / "mine.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("corpus: ~/findings", Path("/home/someone/findings")),
        ("workdir: ${HOME}/work", Path("/home/someone/work")),
        ("workdir: 2026-01-05", Path("2026-01-05")),
        ("corpus: 0042", Path("0042")),
        ("model: [resnet18, ~/net.py:build]", ["resnet18", "/home/someone/net.py:build"]),
        ("seed: 0042", 42),
        ("seed: 0089", 89),
        ("scheduler: 2026-01-05", "2026-01-05"),
        ("corpus: no", Path("no")),
        ("corpus: 1e5", Path("1e5")),
        ("guided: off", False),
        ("pretrained: Yes", True),
        ("tests: 10_000", 10000),
        ("tests: 1e3", 1000),
        ("time: 90", 90),
        ("time: 1:30:00", 5400),
        ("time: 1 hour 30 min", 5400),
        ("memory: 4096 MB", 4 << 30),
        ("memory: 4Gi", 4 << 30),
        ("memory: 4294967296", 4 << 30),
    ],
)
def test_a_value_means_what_it_does_as_a_flag(text, value, file):
    assert getattr(load_settings(file(text), {}), text.split(":")[0]) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time: 1:30", "time: 1:30 is ambiguous; write 1h30m or 1m30s"),
        ("timeout: 0:45", "timeout: 0:45 is ambiguous"),
        ("time: 1h30", "time: cannot read"),
        ("time: 1 30", "time: cannot read"),
        ("memory: 4096", "memory: 4096 has no unit"),
        ("memory: 7.5", "memory: 7.5 has no unit"),
        ("workdir: $SCRATCH/work", r"line 1: \$SCRATCH is not set"),
        ("fail-on-new: true\nfail_on_new: false", "given twice"),
        ("target: {kind: llvm, kind: cuda}", "line 1: key 'kind' is given twice"),
        ("%YAML 1.1\n---\ntime: 1:30", "time: 1:30 is ambiguous"),
        ("%YAML 1.3\n---\nseed: 1", "names a version other than"),
        ("[[a]]: 1", "line 1: a key must be a word"),
        ("seed: 0x_", "cannot read a number"),
    ],
)
def test_an_ambiguous_value_is_refused(text, cause, file):
    with pytest.raises(MutfuzzError, match=rf"mine\.yaml.*{cause}"):
        load_settings(file(text), {})


def test_python_and_flags_take_plain_bytes_and_a_home_folder(file):
    settings = load_settings(None, {"memory": 2 * 10**9, "corpus": "~/findings"})
    assert (settings.memory, settings.corpus) == (2 * 10**9, Path("/home/someone/findings"))
    with pytest.raises(MutfuzzError, match="--memory: 8 has no unit"):
        load_settings(None, {"memory": "8"})


def test_a_seed_file(file):
    text = "model: ~/net.py\nshape:\xa01,3,064,64\nchannels-last: yes\nimages:\narguments: {eps: 1e-5, depth: 010}"
    spec = seed_spec(str(file(text + "\nquantize: '8'")))
    assert (spec.model, spec.shape, spec.channels_last) == ("/home/someone/net.py", (1, 3, 64, 64), True)
    assert (spec.arguments, spec.quantize) == ({"eps": 1e-5, "depth": 10}, 8)


def test_a_switch_reaches_a_model_as_a_boolean_unless_it_is_quoted(file):
    spec = seed_spec(str(file("model: resnet18\narguments: {bias: no, affine: on, norm: 'no', axis: y}")))
    assert spec.arguments == {"bias": False, "affine": True, "norm": "no", "axis": "y"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_pasted_from_a_web_page_and_saved_on_windows(encoding, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes("jobs:\xa03\r\nmodel:\r\n\xa0\xa0-\xa0r\xe9seau.py\r\n".encode(encoding))
    settings = load_settings(path, {})
    assert (settings.jobs, settings.model) == (3, ["r\xe9seau.py"])


def test_a_file_in_a_code_page_is_refused(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes("model: r\xe9seau.py\n".encode("cp1252"))
    with pytest.raises(MutfuzzError, match=r"mine\.yaml: .*save it as UTF-8"):
        load_settings(path, {})
