"""Filing a finding once, and never twice."""

import re
from collections.abc import Callable

from mutfuzz.corpus.store import Corpus
from mutfuzz.errors import MutfuzzError
from mutfuzz.finding import Finding
from mutfuzz.report.github import GitHub, Hit, ReplyLost
from mutfuzz.report.issue import ATTACHMENT, Issue, marker, repositories

_CANDIDATES = 5
_PAGES = 10


def _already_filed(finding: Finding, github: GitHub) -> Hit | None:
    markers = [marker(name) for name in (finding.id, *finding.merged)]
    hits, is_complete = github.search(f"in:body {' OR '.join(markers[:5])}", _PAGES)
    in_doubt = finding.submitting or not is_complete
    for source in (hits, github.newest(_PAGES if in_doubt else 1)):
        if hit := next((hit for hit in source if any(word in hit.body for word in markers)), None):
            return hit
    return None


def submit(
    finding: Finding, issue: Issue, corpus: Corpus, github: GitHub, confirm: Callable[[Issue, list[Hit]], bool]
) -> tuple[str, str | None]:
    """What happened, and the issue's address. `confirm` sees the issues that may be about the same defect."""

    def record(url: str, what: str) -> tuple[str, str]:
        corpus.update(
            finding.id, url=url, submitting=None, status="reported" if finding.status == "open" else finding.status
        )
        return what, url

    if finding.url or finding.status != "open":
        return f"already {finding.status}" if finding.status != "open" else "already reported", finding.url
    if github.repository.lower() in repositories() - {issue.repository}:
        return f"not filed: it belongs in {issue.repository}", None
    if issue.attachment:
        return f"not filed: the API cannot attach {ATTACHMENT}, so file this one by hand", None
    if hit := _already_filed(finding, github):
        return record(hit.url, "already reported")
    if finding.submitting:
        raise MutfuzzError(
            f"{finding.id}: an earlier request to {finding.submitting} got no reply, and no such issue is listed. "
            f"If it is not there, run `mutfuzz mark {finding.id} open` and submit again"
        )
    words = re.findall(r"\w+", " ".join([*finding.ops[:2], *finding.passes[:1]]))
    if not confirm(issue, github.search(" ".join(dict.fromkeys(words)))[0][:_CANDIDATES]):
        return "not filed: declined", None
    if not corpus.claim(finding.id, github.repository):  # on disk before the request leaves
        return "not filed: another process is filing it", None
    try:
        url = github.create(issue.title, issue.body)
    except ReplyLost as lost:
        if hit := _already_filed(corpus.get(finding.id), github):
            return record(hit.url, "filed")
        raise MutfuzzError(
            f"{finding.id}: {lost}. The issue may exist; run the same command again to look for it"
        ) from None
    except MutfuzzError:
        corpus.update(finding.id, submitting=None)
        raise
    return record(url, "filed")
