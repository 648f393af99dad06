"""What a reviewer wants to know of a change: what was reached, what was not, and what broke."""

import itertools
from collections.abc import Sequence

from mutfuzz.campaign.run import FuzzResult
from mutfuzz.model.change import ChangedFunction, Rewrites
from mutfuzz.model.finding import Finding
from mutfuzz.report.markdown import inline

_MOST_ROWS = 60
_COLUMNS = ("changed", "in", "tests", "lines that no test ran", "findings")


def verdict(result: FuzzResult) -> str:
    changed, findings, tests = result.changed or [], result.new, result.tests_of_this_run
    if not changed:
        return "The base and the build under test have the same code, so there is nothing to test."
    missed = sum(each.tests == 0 for each in changed)
    caveat = f" No test reached {missed} of the {len(changed)} changed places." if missed else ""
    if findings:
        count = "1 failure" if len(findings) == 1 else f"{len(findings)} failures"
        return f"The change broke something: {count} that the base does not have.{caveat}"
    return f"{tests:,} tests found no failure that the base does not have.{caveat}"


def of_a_pass(tally: Rewrites) -> str:
    crashed = f" It crashed on {tally.crashed:,} more." if tally.crashed else ""
    rewrote = f"it rewrote {tally.rewrote:,} graphs, and {tally.wrong:,} were wrong"
    return f"{tally.name}: in {tally.tests:,} tests {rewrote}.{crashed}"


def table(changed: Sequence[ChangedFunction]) -> list[Sequence[str]]:
    """A heading and rows: what broke first, and then what was reached least."""
    ordered = sorted(changed, key=lambda each: (not each.findings, not each.unreached, each.tests or 0))
    rows: list[Sequence[str]] = [
        (
            each.function or "-",
            each.file,
            "cannot be seen" if each.tests is None else f"{each.tests:,}",
            _ranges(each.unreached),
            " ".join(each.findings),
        )
        for each in ordered[:_MOST_ROWS]
    ]
    more = [(f"and {len(ordered) - _MOST_ROWS:,} more", "", "", "", "")] if ordered[_MOST_ROWS:] else []
    return [_COLUMNS, *rows, *more]


def markdown(result: FuzzResult) -> str:
    """For a page that others see, so of a private finding it tells little."""
    paragraphs = ["## mutfuzz", *(inline(of_a_pass(tally)) for tally in result.rewrites)]
    if result.changed is not None:
        paragraphs.append(inline(f"Compared with {result.base}. {verdict(result)}"))
    elif not result.rewrites:
        paragraphs.append(f"Tests: {result.tests_of_this_run:,}. New findings: {len(result.new)}.")
    if result.new:
        paragraphs.append("\n".join(_item(finding.shareable()) for finding in result.new))
    if result.changed:
        heading, *rows = (f"| {' | '.join(map(_cell, row))} |" for row in table(result.changed))
        paragraphs.append("\n".join([heading, "| --- " * len(_COLUMNS) + "|", *rows]))
    return "\n\n".join(paragraphs) + "\n"


def _cell(text: str) -> str:
    return inline(text).replace("_", "\\_")


def _item(finding: Finding) -> str:
    place = f" See {_cell(str(finding.source))}." if finding.source else ""
    origin = f" It came with {inline(finding.commit)}." if finding.commit else ""
    return f"- `{finding.id}` {inline(finding.title)}.{place}{origin}"


def _ranges(numbers: Sequence[int]) -> str:
    """Such as `3, 7-9`."""
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
