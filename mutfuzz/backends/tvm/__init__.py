"""Apache TVM."""

import re

from packaging.specifiers import SpecifierSet

from mutfuzz.backends.base import About, Advice, Tracker
from mutfuzz.backends.registry import target_of
from mutfuzz.backends.tvm import advice
from mutfuzz.backends.versions import NOT_INSTALLED, version
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.finding import Finding
from mutfuzz.model.verdict import Component
from mutfuzz.oracle.promises import Nan, Promises

# TVM accepts any later FFI library, but its binaries fit only these.
_GOOD_FFI = {"0.27": SpecifierSet("<0.1.15")}
_IMPORTER_TAGS = {"onnx": "[ONNX]", "export": "[PyTorch]", "fx": "[PyTorch]", SCRIPT_ROUTE: "[TVMScript]"}
_ONE_THREAD = dict.fromkeys(("TVM_NUM_THREADS", "OCLGRIND_NUM_THREADS", "LP_NUM_THREADS"), "1")
_ONE_THREAD["POCL_DEVICES"] = "basic"
_NO_CACHES = {"POCL_KERNEL_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}  # drivers would keep every kernel on disk
_ISSUE = """{% extends "issue.md" %}
{% block middle %}
### Environment

{{ self.environment() }}
{% endblock %}
{% block end %}
### Triage

* needs-triage
* type: bug
{% endblock %}
"""


def bad_pair(tvm: str, ffi: str) -> str | None:
    """Why these versions of TVM and its FFI library must not be used together, if they must not."""
    for series, good in _GOOD_FFI.items():
        if tvm.startswith(f"{series}.") and ffi != NOT_INSTALLED and not good.contains(ffi, prereleases=True):
            return f"apache-tvm-ffi {ffi} crashes parts of TVM {tvm}; run `pip install 'apache-tvm-ffi{good}'`"
    return None


def _tags(finding: Finding) -> str:
    if finding.component == Component.IMPORTER:
        return f"[Bug] [Relax]{_IMPORTER_TAGS[finding.config.frontend]}"
    target, is_of_loops = target_of(finding.config), finding.component in (Component.SCHEDULE, Component.LOWERING)
    part = "[S-TIR]" if is_of_loops and finding.config.is_tuned else "[Relax]"
    return f"[Bug] {part}" if target.is_host else f"[Bug] {part}[{target.title}]"


def _path_of(file: str) -> str:
    return f"python/tvm/{file}" if file.endswith(".py") else file


def _describe(config: Config) -> list[str]:
    options = dict(config.options)
    processor = re.search(r'"mcpu"\s*:\s*"(?!generic)([^"]+)"', config.target)
    words = (
        [f"on {processor[1]}"] if processor else ["on the host's own processor"] if config.target == "native" else []
    )
    if "layout" in options:
        words.append(f"to {options['layout']}")
    if "lowering" in options:
        words.append(f"with the lowering option {' and '.join(options['lowering'])}")
    return words


ABOUT = About(
    title="TVM",
    package="apache-tvm",
    modules=("tvm", "tvm.relax.frontend.torch", "tvm.relax.frontend.onnx"),
    tracker=Tracker("apache/tvm", _tags, _ISSUE, form="bug-report.md", path_of=_path_of),
    single_thread=_ONE_THREAD | _NO_CACHES,
    libraries=("$TVM_LIBRARY_PATH/libtvm*", "../../build/lib/libtvm*", "../../lib/libtvm*"),
    describe=_describe,
    advice=Advice(advice.for_change, advice.for_leaving_out),
    own_routes=(SCRIPT_ROUTE,),
    pattern_share=0.85,  # the sweep does much of what other mutants would
    swept_ways=(("onnx", True), ("export", True), ("export", False), ("fx", True)),
    promises=Promises(nan=Nan.IGNORED),  # its maintainers take inputs to be free of NaN
    problems=lambda: {"tvm-ffi": bad_pair(version("apache-tvm"), version("apache-tvm-ffi"))},
)
