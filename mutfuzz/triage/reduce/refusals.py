"""Taking out the operators that make a model `unsupported`, since they hide every defect of the others."""

import bisect
from dataclasses import dataclass

from mutfuzz.backends import choice
from mutfuzz.backends.monitor import Probe
from mutfuzz.dialects.any import evaluate, window
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model, Values
from mutfuzz.model.verdict import CODEGEN, EXPORTER, IMPORTER, RUNTIME, Verdict
from mutfuzz.triage.reduce.problem import Prober

_MOST_TESTS = 300  # a model in an unsupported dtype would take two for each of its operators


def refused(prober: Prober, model: Model, config: Config) -> set[str]:
    """The names of the operators that are refused; none unless the model is `unsupported`."""
    outcome = prober.test(model, config)
    if outcome.verdict != Verdict.UNSUPPORTED:
        return set()
    if outcome.stage in (EXPORTER, IMPORTER):  # then one search serves every level and target
        config = config.but(opt=0, passes=(), target="cpu")
    probe = Probe(shallow=outcome.stage not in (CODEGEN, RUNTIME))
    search = _Search(prober, model, evaluate(model), choice.quick(config), probe)
    return search.among([node.name for node in model.operators])


@dataclass
class _Search:
    prober: Prober
    model: Model
    values: Values
    config: Config
    probe: Probe
    tests: int = 0

    def among(self, names: list[str]) -> set[str]:
        """For a run of operators that is refused. When the tests are spent, it goes as a whole."""
        if len(names) == 1 or self.tests >= _MOST_TESTS:
            return set(names)
        middle = len(names) // 2
        if halves := [half for half in (names[:middle], names[middle:]) if self._is_refused(half)]:
            return set().union(*map(self.among, halves))
        # It takes operators of both halves, such as a padding and those that compute its widths. The last one goes.
        candidates = range(middle, len(names) - 1)
        return {names[middle + bisect.bisect_left(candidates, True, key=lambda i: self._is_refused(names[: i + 1]))]}

    def _is_refused(self, names: list[str]) -> bool:
        piece = window(self.model, set(names), self.values)
        if not (piece.inputs and piece.outputs):
            return False
        self.tests += 1
        self.prober.report(f"{self.config.flags()}: looking for what is unsupported in {len(names)} operators")
        return self.prober.test(piece, self.config, self.probe).verdict == Verdict.UNSUPPORTED
