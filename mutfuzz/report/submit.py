"""Filing a finding once, and never twice."""

import re
from collections.abc import Callable, Sequence

from mutfuzz.corpus.store import Corpus
from mutfuzz.model.finding import Finding
from mutfuzz.report.github import GitHub, Hit, ReplyLost, keywords
from mutfuzz.report.issue import ATTACHMENT, Issue, marker, repositories
from mutfuzz.support.errors import MutfuzzError

_CANDIDATES = 5
_PAGES = 10
Submission = tuple[str, str | None]  # what happened, and the issue's address


def _already_filed(finding: Finding, github: GitHub) -> Hit | None:
    markers = [marker(name) for name in (finding.id, *finding.aliases)]
    hits, is_complete = github.search(f"in:body {' OR '.join(markers[:5])}", _PAGES)
    in_doubt = finding.submitting or not is_complete
    for source in (hits, github.newest(_PAGES if in_doubt else 1)):
        if hit := next((hit for hit in source if any(word in hit.body for word in markers)), None):
            return hit
    return None


def _record(finding: Finding, url: str, corpus: Corpus) -> None:
    corpus.update(
        finding.id, url=url, submitting=None, status="reported" if finding.status == "open" else finding.status
    )


def earlier(finding: Finding, corpus: Corpus, github: GitHub) -> Submission | None:
    """What has become of the finding already, here or in the repository."""
    if finding.url or finding.status != "open":
        return f"already {finding.status}" if finding.status != "open" else "already reported", finding.url
    if hit := _already_filed(finding, github):
        _record(finding, hit.url, corpus)
        return "already reported", hit.url
    if finding.submitting:
        raise MutfuzzError(
            f"{finding.id}: an earlier request to {finding.submitting} got no reply, and no such issue is listed. "
            f"If it is not there, run `mutfuzz mark {finding.id} open` and submit again"
        )
    return None


def _obstacle(issue: Issue, repository: str) -> str | None:
    if repository.lower() in repositories() - {issue.repository}:
        return f"it belongs in {issue.repository}"
    if issue.attachment:
        return f"the API cannot attach {ATTACHMENT}, so file this one by hand"
    return "; ".join(issue.unmet) if issue.unmet and repository.lower() == issue.repository else None


def submit(
    finding: Finding,
    issue: Issue,
    corpus: Corpus,
    github: GitHub,
    approve: Callable[[Issue, list[Hit]], Issue | None],
    others: Sequence[Finding] = (),
) -> Submission:
    """`approve` sees the issues that may be about the same defect, and gives the text to send, if any.

    `others` are in the issue too, and not `earlier`.
    """
    github.follow_rename()
    if finding.status == "open" and not finding.url and (obstacle := _obstacle(issue, github.repository)):
        return f"not filed: {obstacle}", None
    if known := earlier(finding, corpus, github):
        return known
    words = re.findall(r"\w+", " ".join([*finding.ops[:2], *finding.passes[:1]]))
    if not (approved := approve(issue, github.search(keywords(words))[0][:_CANDIDATES])):
        return "not filed: declined", None
    members = [finding, *others]
    claimed = [member for member in members if corpus.claim(member.id, github.repository)]  # before the request leaves

    def release() -> None:
        for member in claimed:
            corpus.update(member.id, submitting=None)

    if len(claimed) < len(members):
        release()
        return "not filed: another process is filing it", None
    try:
        url = github.create(approved.title, approved.body)
    except ReplyLost as lost:
        if not (hit := _already_filed(corpus.get(finding.id), github)):
            raise MutfuzzError(
                f"{finding.id}: {lost}. The issue may exist; run the same command again to look for it"
            ) from None
        url = hit.url
    except MutfuzzError:
        release()
        raise
    for member in members:
        _record(member, url, corpus)
    return "filed", url
