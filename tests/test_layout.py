"""What import-linter cannot see: circles of imports, and names of one compiler, target or dialect in shared code."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

from mutfuzz.backends.tvm import space

SOURCE = Path(__file__).parents[1] / "mutfuzz"
PASSES = re.findall(r'"([A-Z][a-z]+(?:[A-Z][a-z]+)+)"', Path(space.__file__).read_text())


@pytest.mark.parametrize(
    ("words", "homes"),
    [
        ("|".join([*PASSES, "InternalError", "TVMError", "Check failed"]), ("backends/",)),
        (
            r"is_onnx|ModelProto|(?:if|not) \w+\.opsets|^\s*(?:import|from) onnx\b",
            ("backends/", "dialects/", "routes/", "mutate/native/"),
        ),
    ],
    ids=["tvm", "onnx"],
)
def test_names_stay_in_their_folders(words, homes):
    files = [path.relative_to(SOURCE) for path in SOURCE.rglob("*.py") if re.search(words, path.read_text(), re.M)]
    assert files
    assert [path for path in files if not path.as_posix().startswith(homes)] == []


def _code_of(path):
    """The text of a template, or of a module without its comments and docstrings."""
    if path.suffix != ".py":
        return path.read_text()
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return ast.unparse(tree)


# What may name CUDA outside its folder, by file or folder.
CUDA_ELSEWHERE = {
    "": r"\bcuda_only\b",  # a key of stored findings
    "backends/tvm/bundled/": ".*",  # the program in a bundle runs without mutfuzz
    "backends/tvm/space.py": "RewriteCUDAGraph",  # one of TVM's passes
    "backends/tvm/steps.py": "ANY_GPU = .*",  # the GPU that a rule is told of, where its loops run on the CPU
    "campaign/pool.py": "CUDA_VISIBLE_DEVICES",
    "runner/machine.py": "CUDA_VISIBLE_DEVICES",
    "support/forking.py": r"torch\.\S+",  # it keeps PyTorch off the GPU
    "cli/campaigns.py": r"or \['cuda'\]",  # the default target of a bundle
    "model/config.py": "cpu, cuda, opencl",  # a help text
    # Words in stored findings.
    "model/finding.py": r"'\^cuda\$.*?'",
    "corpus/outline.py": r"\{'cuda'\}",
    "corpus/upgrade.py": r"\('cpu', 'cuda'\)",
}


def test_only_its_own_folder_asks_about_cuda():
    mentions = {}
    for path in (
        path for path in [*SOURCE.rglob("*.py"), *SOURCE.rglob("templates/*")] if "cuda" in path.read_text().lower()
    ):
        name, code = path.relative_to(SOURCE).as_posix(), _code_of(path)
        for place, allowed in CUDA_ELSEWHERE.items():
            code = re.sub(allowed, "", code) if name.startswith(place) else code
        if lines := [line for line in code.splitlines() if "cuda" in line.lower()]:
            mentions[name] = lines
    own = {name for name in mentions if name.startswith("backends/tvm/targets/cuda/")}
    assert own
    assert {name: lines for name, lines in mentions.items() if name not in own} == {}


def test_no_modules_import_each_other_in_a_circle():
    """Imports that only the type checker sees count too."""
    graph = grimp.build_graph("mutfuzz", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)  # a circle raises CycleError
