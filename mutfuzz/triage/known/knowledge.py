"""Whether a failure is known. The coordinator uses this module, so it imports no PyTorch."""

import math
from dataclasses import dataclass, field

from mutfuzz.model.finding import DefectPattern
from mutfuzz.model.severity import Severity, Standing
from mutfuzz.model.verdict import Verdict
from mutfuzz.triage.known.lessons import Known, Lessons


@dataclass
class Knowledge:
    knowns: list[Known] = field(default_factory=list)  # the patterns by which findings are recognized in a graph
    standings: dict[str, Standing] = field(default_factory=dict)  # of each finding, by its id and by its aliases
    old_ids: frozenset[str] = frozenset()  # with `--base`: of findings that no change brought, and so none may join

    def is_known(
        self, finding_id: str, verdict: Verdict, operators: float = math.inf, severity: Severity | None = None
    ) -> bool:
        """Whether a failure of this finding would add nothing to it: it is no worse, and its graph is no smaller.

        What has not been measured yet is left out, and then counts as adding nothing.
        """
        if not (stored := self.standings.get(finding_id)):
            return False
        return stored <= Standing.of(verdict, severity or list(Severity)[stored.severity], operators)

    def explaining(self, verdict: Verdict, operators: int) -> list[Known]:
        """The patterns that may account for a failure of a graph of this size."""
        return [known for known in self.knowns if self.is_known(known.pattern.finding, verdict, operators)]

    def learn(self, pattern: DefectPattern) -> Known:
        self.knowns.append(Lessons().about(pattern))
        return self.knowns[-1]

    def copy(self) -> "Knowledge":
        return Knowledge(list(self.knowns), dict(self.standings), self.old_ids)
