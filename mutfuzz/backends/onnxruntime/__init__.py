"""ONNX Runtime's graph optimizers and CPU kernels."""

from mutfuzz.backends.base import About, Tracker
from mutfuzz.model.finding import Finding

# The fields of its form for general issues.
_ISSUE = """{% extends "issue.md" %}
{% block start %}
### Describe the issue

{{ super() }}
{% endblock %}
{% block steps %}### To reproduce{% endblock %}
{% block end %}
{% set system, _, machine = f.environment.get("platform", "").partition(" ") %}
### Platform

{{ system | inline }}

### OS Version

Not recorded. The other versions:

{{ self.environment() }}
### ONNX Runtime Installation

{{ "Built from Source" if "+" in f.build else "Released Package" }}

### ONNX Runtime Version or Commit ID

{{ f.build | inline }}

### ONNX Runtime API

Python

### Architecture

{{ {"x86_64": "X64", "aarch64": "ARM64"}.get(machine, "Other / Unknown") }}

### Execution Provider

Default CPU
{% endblock %}
"""


def _tags(finding: Finding) -> str:
    return "[Optimizer]" if finding.opt else "[CPU EP]"


ABOUT = About(
    title="ONNX Runtime",
    package="onnxruntime",
    modules=("onnxruntime",),
    tracker=Tracker(
        "microsoft/onnxruntime", _tags, _ISSUE, form="08-general.yml", path_of=lambda file: f"onnxruntime/{file}"
    ),
    describe=lambda _: ["of ONNX Runtime"],
    is_opaque=True,
    is_a_reference=True,
)
