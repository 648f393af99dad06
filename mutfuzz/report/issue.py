"""A finding as a GitHub issue, in the bug template of the project that is at fault."""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

import jinja2

from mutfuzz import routes
from mutfuzz.backends import registry
from mutfuzz.backends.base import Tracker
from mutfuzz.model.config import FRONTENDS
from mutfuzz.model.finding import Finding
from mutfuzz.model.source import Source
from mutfuzz.model.trigger import table_of
from mutfuzz.model.verdict import Verdict
from mutfuzz.report import pytorch
from mutfuzz.report.markdown import fenced, inline, unmention
from mutfuzz.support import telemetry
from mutfuzz.support.errors import without_paths

BODY_LIMIT, TITLE_LIMIT, LINK_LIMIT = 65_536, 256, 8_000
ATTACHMENT, _ATTACHED_DIFF = "repro.zip", "module.diff"
_IN_FLAGS = re.compile(r"(Use|Add|Leave out) `--")  # a workaround that only a user of mutfuzz could follow


def repositories() -> set[str]:
    """Those of every project that a finding may belong to."""
    trackers = (pytorch.TRACKER, *(backend.about.tracker for backend in registry.available().values()))
    return {tracker.repository for tracker in trackers}


def tracker_of(finding: Finding) -> Tracker:
    return pytorch.TRACKER if finding.verdict == Verdict.EXPORTER_BUG else registry.named(finding.backend).about.tracker


@dataclass(frozen=True)
class Issue:
    repository: str  # where it belongs
    title: str
    body: str
    attachment: bytes | None  # the diff and the scripts, if the body cannot hold them
    form: str = ""
    unmet: tuple[str, ...] = ()  # the rules of that repository that it breaks as it stands

    @property
    def markdown(self) -> str:
        return f"# {inline(self.title, keep='[]`')}\n\n{self.body}"

    def link(self, repository: str | None = None) -> tuple[str, bool]:
        """A new-issue page, and whether that has the body: a YAML form takes none, and an address only so much.

        It names no labels: GitHub answers 404 to those that a user may not set.
        """
        fields = {"title": self.title} | ({"template": self.form} if self.form else {})
        bare = f"https://github.com/{repository or self.repository}/issues/new?{urlencode(fields)}"
        whole = f"{bare}&{urlencode({'body': self.body})}"
        return (whole, True) if len(whole) <= LINK_LIMIT and not self.form.endswith(".yml") else (bare, False)


def marker(finding_id: str) -> str:
    """One word, so that GitHub's search finds it exactly."""
    return f"mutfuzz{finding_id}"


def source_url(finding: Finding, source: Source | None = None) -> str | None:
    """Of the finding's own source or another, at the commit that was tested or else at the tag of its version."""
    source = source or finding.source
    has_a_tracker = finding.verdict == Verdict.EXPORTER_BUG or finding.backend in registry.available()
    if not (source and has_a_tracker and finding.is_upstream):
        return None
    tracker = tracker_of(finding)
    version = finding.environment.get("torch", "") if finding.verdict == Verdict.EXPORTER_BUG else finding.build
    path = quote(f"{finding.revision or 'v' + version.partition('+')[0]}/{tracker.path_of(source.file)}")
    anchor = f"#L{source.line}" if source.line else ""
    return f"https://github.com/{tracker.repository}/blob/{path}{anchor}"


def _numbers(values: list[float | None], start: int) -> str:
    return ", ".join("not finite" if value is None else f"{value:.6g}" for value in values[start : start + 8])


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mutfuzz.report"),
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters.update(fenced=fenced, inline=inline, without_paths=without_paths)
_TEMPLATES.globals.update(marker=marker, source_url=source_url, collect_env=pytorch.collect_env, table_of=table_of)


def script_of(finding: Finding) -> str:
    """A script that an earlier release stored leaves telemetry on."""
    return telemetry.turned_off_in(Path(finding.path, "repro.py").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Repro:
    """A finding, with the script that goes into an issue."""

    finding: Finding
    script: str
    is_strict: bool = False  # the script follows PyTorch's rules, and was seen to fail
    second_script: str | None = None  # in TVMScript alone, and seen to fail too


def write_cases(cases: Sequence[Repro], comment: str = "") -> Issue:
    """One issue for findings with a common culprit. The first is told in full."""
    finding, tracker = cases[0].finding, tracker_of(cases[0].finding)
    subject = finding.title if len(cases) == 1 else f"{len(cases)} failures in {finding.culprit}, as: {finding.title}"
    title = unmention(" ".join(without_paths(f"{tracker.tags(finding)} {subject}").split()))[:TITLE_LIMIT]
    unmet = []
    if pytorch.rules_apply(tracker) and not all(case.is_strict for case in cases):
        unmet.append("PyTorch wants a script that fails at default tolerances against float64, and compares no indices")
    if not finding.is_upstream:
        unmet.append(f"it needs a pass or a change of yours, so it is no defect of {tracker.repository}")
    if tracker.wants_a_person and not comment.strip():
        unmet.append(f"{tracker.repository} wants your own words with generated text; give them with --comment")
    shown, has_diff = len(cases), len(finding.diff or "") < BODY_LIMIT // 2
    while len(body := _body(cases, shown, comment, has_diff=has_diff)) > BODY_LIMIT and shown:
        shown -= 1
    files = {"repro.py" if case is cases[0] else f"repro_{case.finding.id}.py": case.script for case in cases[shown:]}
    if finding.diff and not has_diff:
        files[_ATTACHED_DIFF] = finding.diff
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in files.items():
            file.writestr(name, text)
    attachment = archive.getvalue() if files else None
    return Issue(tracker.repository, title, body, attachment, tracker.form, tuple(unmet))


def _body(cases: Sequence[Repro], shown: int, comment: str, *, has_diff: bool) -> str:
    """With the scripts of so many cases."""
    finding, tracker = cases[0].finding, tracker_of(cases[0].finding)
    backend = registry.named(finding.backend)
    pairs = list(zip(finding.expected, finding.actual, strict=True))
    gaps = [float("inf") if None in pair else abs(pair[0] - pair[1]) for pair in pairs]  # type: ignore[operator]
    start = max(0, min(gaps.index(max(gaps)) - 3, len(gaps) - 8)) if gaps else 0
    scripts = [case.script if i < shown else None for i, case in enumerate(cases)]
    second = cases[0].second_script
    return _TEMPLATES.from_string(tracker.template).render(
        f=finding,
        is_exporters=finding.verdict == Verdict.EXPORTER_BUG,
        is_a_form=tracker.form.endswith(".yml"),
        compiler=backend.about.title,
        target=registry.target_of(finding.config),
        levels=backend.space.LEVELS,
        exporters=routes.EXPORTERS,
        importer_of=lambda route: routes.BY_NAME[FRONTENDS[route]].title,
        attached_diff=None if has_diff else _ATTACHED_DIFF,
        workaround=None if _IN_FLAGS.match(finding.workaround or "") else finding.workaround,
        comment=comment,
        script=scripts[0],
        second_script=second if second and len(second) < BODY_LIMIT // 4 else None,
        others=[(case.finding, script) for case, script in zip(cases[1:], scripts[1:], strict=True)],
        attachment=ATTACHMENT,
        expected=_numbers(finding.expected, start),
        actual=_numbers(finding.actual, start),
        reference=routes.reference_of(cases[0].script),
    )
