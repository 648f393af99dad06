"""Getting a user's model into the reducer, so that whatever `check` finds can be reduced."""

import time
from collections.abc import Iterator, Sequence

from mutfuzz.diagnose.results import Result
from mutfuzz.diagnose.session import Session
from mutfuzz.inputs import crashfile
from mutfuzz.model.config import MODULE_ROUTE, Config
from mutfuzz.model.verdict import EXPORTER, Verdict
from mutfuzz.support.errors import NoGraphError
from mutfuzz.triage.minimize import Minimizer


def reduce_model(session: Session, minimizer: Minimizer, configs: Sequence[Config], others: Sequence[Config]) -> bool:
    """`others` are tried only if nothing fails in `configs`. False if time ran out."""

    def results() -> Iterator[Result]:
        return (session.check(config) for config in configs if time.monotonic() < minimizer.prober.deadline)

    sample = next((r.worst_sample for r in results() if r.verdict.is_finding), None) if session.data else None
    refusal = None
    try:
        of_the_module = next((config for config in configs if config.route == MODULE_ROUTE), None)
        if not minimizer.search(crashfile.loads(session.as_crash(of_the_module, sample)), configs, others):
            return False
    except NoGraphError as error:
        refusal = error
    # The module cannot be captured, or what was captured does not fail. The exporter's graph is what the compiler got.
    is_worth_a_look = not minimizer.met and not session.facts["config"]
    for result in results() if is_worth_a_look else ():
        may_hide_a_defect = refusal and result.verdict == Verdict.UNSUPPORTED and result.stage != EXPORTER
        if not (result.verdict.is_finding or may_hide_a_defect):
            continue
        try:
            crash = crashfile.loads(session.as_crash(result.config, result.worst_sample, exported=True))
        except NoGraphError:
            if refusal and result.verdict.is_finding:
                raise refusal from None
            continue
        assert crash.config
        if not minimizer.search(crash, [crash.config]):
            return False
    return time.monotonic() < minimizer.prober.deadline
