"""Verifying a fix, on copies of TVM in which `scatter_elements` is mended for one target or for both."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

from benchmarks.slips.edits import plant
from mutfuzz.backends.choice import quick
from mutfuzz.corpus.screening import minimal_of
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.config import Config
from mutfuzz.runner.sandbox import Sandbox
from tests.helpers import real_defect, reduce

SHIPPED, ID = Path(__file__).parents[1] / "corpus", "89a7dea6f8"
FOR_THE_CPU, FOR_A_GPU = "topi/scatter_elements.py", "topi/gpu/scatter_elements.py"
MENDED = """

def _destination(position, index, sizes, shape, axis):
    offset, stride = 0, 1
    for i in reversed(range(len(shape))):
        offset += (index if i == axis else position % sizes[i]) * stride
        position, stride = position // sizes[i], stride * shape[i]
    return offset
"""
pytestmark = real_defect


def mend(folder, *files):
    plant([], folder)
    for path in (folder / "tvm" / file for file in files):
        call = " index2 = _destination(index1, shifted_index, indices_ptr.shape, data_ptr.shape, axis)"
        path.write_text(re.sub(r" index2 = .*", call, path.read_text()) + MENDED)
    return str(folder)


@pytest.fixture
def corpus(tmp_path):
    folder = Path(Corpus(SHIPPED).get(ID).path)
    shutil.copytree(folder, tmp_path / "corpus" / folder.name)
    return Corpus(tmp_path / "corpus")


def test_a_fix_for_the_cpu_alone_leaves_the_finding_open(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", mend(tmp_path / "half", FOR_THE_CPU))
    run = cli("replay", "--record", "--json")
    (result,) = run.json[0]["results"]
    assert (run.status, result["change"], result["remaining"][0]) == (1, "partly fixed", "for CUDA")
    assert set(result["remaining"]) <= {"for CUDA", "for OpenCL", "for WebGPU"}
    assert corpus.get(ID).status == "open"


def test_a_whole_fix_is_recorded_and_has_a_test_that_succeeds(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", mend(tmp_path / "whole", FOR_THE_CPU, FOR_A_GPU))
    assert (cli("replay", "--record").status, corpus.get(ID).status) == (0, "fixed")
    assert cli("export", ID).status == 2
    run = cli("export", ID, "--format", "pytest", "--json")
    (test,) = (value for name, value in runpy.run_path(run.json[0]["path"]).items() if name.startswith("test_"))
    with pytest.raises(AssertionError, match="not close"):  # this process has the TVM that is not mended
        test()


def test_a_kernel_that_is_written_for_a_gpu_is_not_blamed_on_a_schedule(corpus, tmp_path):
    with Sandbox(["onnx"], env={"PYTHONPATH": mend(tmp_path / "half", FOR_THE_CPU)}) as sandbox:
        config = quick(Config("onnx", 2, target="cuda"))
        (finding,), _ = reduce(sandbox, minimal_of(corpus.get(ID)).model, config, is_brief=True)
    assert (finding.component, finding.source.file, finding.workaround) == ("operator", FOR_A_GPU, None)
