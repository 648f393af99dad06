"""Whether the mutants that a campaign masks would have failed for the known reason.

A campaign runs from an empty corpus; `--resume` lengthens it, until it has masked enough for the sample. Then a sample
of its masked mutants is made again, tested whole, and minimized with no knowledge at all. A mutant counts as right if
that gives the id of a finding that it was masked for.
"""

import argparse
import json
import pickle
import random
import shutil
import warnings
from collections import Counter

import torch

from benchmarks.common import OUT
from mutfuzz.campaign.pool import LocalPool
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import Settings, load_settings
from mutfuzz.campaign.tasks import Task, TaskResult, Tested
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import ROUTES
from mutfuzz.model.severity import Standing
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.triage.known.knowledge import Knowledge
from mutfuzz.triage.minimize import Minimizer
from mutfuzz.triage.reduce.problem import Prober

FOLDER = OUT / "masking"
MASKED = FOLDER / "masked.pickle"


def campaign(settings: Settings, resume: bool) -> None:
    if not resume:
        shutil.rmtree(FOLDER, ignore_errors=True)
    masked: list[Tested] = pickle.loads(MASKED.read_bytes()) if resume else []

    class Recording(LocalPool):
        def collect(self, seconds: float) -> list[tuple[Task, TaskResult | None]]:
            ended = super().collect(seconds)
            masked.extend(tested for _, result in ended if result for tested in result.tested if tested.masked)
            return ended

    status = run_campaign(settings, print, make_pool=lambda _, setup, __: Recording(setup, settings.jobs or 2))
    MASKED.write_bytes(pickle.dumps(masked))
    print(status.model_dump_json(exclude={"new"}))


def check(settings: Settings, count: int) -> None:
    masked = pickle.loads(MASKED.read_bytes())
    mutator, corpus, tally = Mutator(settings.seeds()), Corpus(settings.corpus), Counter[str]()
    with Sandbox(ROUTES) as sandbox:
        for tested in random.Random(0).sample(masked, min(count, len(masked))):
            model, prober = mutator.make(tested.recipe).model, Prober(sandbox)
            # Told that every id is known, but nothing of any pattern, it reduces each failure and stores none.
            worst = Standing(is_noticed=False, severity=0, operators=0)
            standings = {name: worst for finding in corpus.outlines() for name in (finding.id, *finding.aliases)}
            minimizer = Minimizer(prober, lambda _: None, Knowledge(standings=standings))
            minimizer.run(Crash(model), tested.config)
            outcome = prober.test(model, tested.config)
            reasons = {finding.id for finding in corpus.find_all(minimizer.hits)}
            is_right = reasons & {finding.id for finding in corpus.find_all(tested.masked)}
            tally["fails for the known reason" if is_right else f"{outcome.verdict} otherwise"] += 1
            if not is_right:
                print(sorted(tested.masked), sorted(reasons), outcome.verdict, outcome.message[:100], flush=True)
    print(f"{tally.total()} of {len(masked)} masked mutants: {dict(tally)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["campaign", "check"])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--settings", type=json.loads, default={}, help="of the campaign, as JSON")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    own = {"time": 60 * chosen.minutes, "seed": 1, "workdir": FOLDER, "corpus": FOLDER / "corpus"}
    settings = load_settings(None, own | chosen.settings)
    if chosen.only != "check":
        campaign(settings, chosen.resume)
    if chosen.only != "campaign":
        check(settings, chosen.sample)


if __name__ == "__main__":
    main()
