"""A finding as a GitHub issue, in the bug template of the project that is at fault."""

import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import jinja2

from mutfuzz import routes, telemetry
from mutfuzz.backends import registry
from mutfuzz.backends.base import Tracker
from mutfuzz.errors import without_paths
from mutfuzz.finding import Finding
from mutfuzz.verdict import Verdict

BODY_LIMIT, TITLE_LIMIT, LINK_LIMIT = 65_536, 256, 8_000
ATTACHMENT = "repro.zip"
_PYTORCH_ISSUE = """{% extends "issue.md" %}
{% block start %}
### 🐛 Describe the bug

The exported graph computes something else than the model does in eager mode.

{% endblock %}
{% block end %}
### Versions

{{ self.environment() }}
{% endblock %}
"""
_PYTORCH = Tracker("pytorch/pytorch", lambda finding: routes.BY_NAME[finding.config.frontend].tag, _PYTORCH_ISSUE)


def repositories() -> set[str]:
    """Those of every project that a finding may belong to."""
    return {_PYTORCH.repository, *(backend.about.tracker.repository for backend in registry.available().values())}


@dataclass(frozen=True)
class Issue:
    repository: str  # where it belongs
    title: str
    body: str
    attachment: bytes | None  # the script, if the body cannot hold it

    @property
    def markdown(self) -> str:
        return f"# {inline(self.title, keep='[]`')}\n\n{self.body}"

    def link(self, repository: str | None = None) -> str | None:
        """A prefilled new-issue page. It names no labels: GitHub answers 404 to those that a user may not set."""
        query = urlencode({"title": self.title, "body": self.body})
        url = f"https://github.com/{repository or self.repository}/issues/new?{query}"
        return url if len(url) <= LINK_LIMIT else None


def marker(finding_id: str) -> str:
    """One word, so that GitHub's search finds it exactly."""
    return f"mutfuzz{finding_id}"


def fenced(text: str, language: str = "text") -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def inline(text: object, keep: str = "`") -> str:
    """Text on one line that links nowhere and mentions nobody. Code spans around plain names survive."""
    pieces = re.split(r"(`\w+`)", " ".join(without_paths(str(text)).split()))
    special = re.escape("".join(c for c in "\\*[]<>|~&`" if c not in keep or c == "`"))
    escaped = (piece if i % 2 else re.sub(f"([{special}])", r"\\\1", piece) for i, piece in enumerate(pieces))
    return _unmention("".join(escaped).replace("](", "]\\("))


def _unmention(text: str) -> str:
    return re.sub(r"([@#])(?=\w)", "\\1\u200b", text)


def _numbers(values: list[float | None], start: int) -> str:
    return ", ".join("not finite" if value is None else f"{value:.6g}" for value in values[start : start + 8])


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mutfuzz.report"),
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters.update(fenced=fenced, inline=inline)


def _script(finding: Finding) -> str:
    """A script that an earlier release stored leaves telemetry on."""
    return telemetry.turned_off_in(Path(finding.path, "repro.py").read_text(encoding="utf-8"))


def write_issue(finding: Finding) -> Issue:
    script = _script(finding)
    is_pytorchs = finding.verdict == Verdict.EXPORTER_BUG
    backend = registry.named(finding.backend)
    tracker = _PYTORCH if is_pytorchs else backend.about.tracker
    title = _unmention(" ".join(without_paths(f"{tracker.tags(finding)} {finding.title}").split()))[:TITLE_LIMIT]
    pairs = list(zip(finding.expected, finding.actual, strict=True))
    gaps = [float("inf") if None in pair else abs(pair[0] - pair[1]) for pair in pairs]  # type: ignore[operator]
    start = max(0, min(gaps.index(max(gaps)) - 3, len(gaps) - 8)) if gaps else 0

    def body(text: str | None) -> str:
        return _TEMPLATES.from_string(tracker.template).render(
            f=finding,
            is_pytorchs=is_pytorchs,
            compiler=backend.about.title,
            levels=backend.space.LEVELS,
            script=text,
            attachment=ATTACHMENT,
            marker=marker(finding.id),
            message=without_paths(finding.message),
            expected=_numbers(finding.expected, start),
            actual=_numbers(finding.actual, start),
            reference=routes.reference_of(script),
        )

    repository = tracker.repository
    if len(whole := body(script)) <= BODY_LIMIT:
        return Issue(repository, title, whole, None)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("repro.py", script)
    return Issue(repository, title, body(None), archive.getvalue())


def as_pytest(finding: Finding) -> str:
    """The repro as a regression test for the fix."""
    imports, _, rest = re.sub(r"\n\n\n", "\n\n", _script(finding)).partition("\n\n")
    while rest.startswith(("import ", "from ")):
        more, _, rest = rest.partition("\n\n")
        imports += f"\n\n{more}"
    lines = [line for line in rest.splitlines() if not line.startswith(("print(", "torch.set_grad_enabled"))]
    name = "_".join(re.findall(r"[a-z0-9]+", " ".join([*finding.ops[:2], finding.id]).lower()))
    body = "\n".join(f"    {line}" if line else "" for line in [repr(finding.title), *lines])
    body = re.sub(r"sys\.exit\(\d+\)", "pytest.skip('needs a GPU')", body)
    imports = f"import pytest\n{imports}" if "pytest." in body else imports
    return f"{imports}\n\n\n@torch.no_grad()\ndef test_{name}():\n{body}\n"
