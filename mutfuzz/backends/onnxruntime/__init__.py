"""ONNX Runtime's graph optimizers and CPU kernels."""

from mutfuzz import routes
from mutfuzz.backends.base import About, Advice, Tracker
from mutfuzz.backends.onnxruntime import space
from mutfuzz.model.config import Config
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


def _advice(failing: Config, other: Config) -> str:
    if other.route != failing.route:
        return f"Export with {routes.EXPORTERS[other.route]}"
    if space.level(other) != space.level(failing):
        return f"Set `graph_optimization_level` to `{space.LEVEL_NAMES[space.level(other)]}`"
    left_out = space.left_out(other, space.optimizations(other))
    return f"Give `InferenceSession` the argument `disabled_optimizers={left_out}`"


ABOUT = About(
    title="ONNX Runtime",
    package="onnxruntime",
    modules=("onnxruntime",),
    tracker=Tracker(
        "microsoft/onnxruntime", _tags, _ISSUE, form="08-general.yml", path_of=lambda file: f"onnxruntime/{file}"
    ),
    describe=lambda _: ["of ONNX Runtime"],
    advice=Advice(_advice),
    is_opaque=True,
    is_a_reference=True,
)
