import contextlib
import json
import random
import resource
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import mutfuzz
from mutfuzz.backends.choice import Choice
from mutfuzz.campaign import ledger
from mutfuzz.campaign.backlog import Backlog, Failure, Urgency
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.search import Search
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.state import State
from mutfuzz.campaign.tasks import Minimize, TaskResult, Tested
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.verdict import Symptom, Verdict
from tests.helpers import MUTFUZZ, entry, real_defect, stored_corpus, wait_for
from tests.simulated import SimulatedPool

Tested.__test__ = False
SMALL = ["--model", "resnet18", "--route", "fx", "--opt", "0", "--jobs", "1", "--seed", "1"]


def simulate(folder, pool=SimulatedPool, say=print, **options):
    settings = Settings(workdir=folder / "work", corpus=folder / "corpus", **options)
    return run_campaign(settings, say, make_pool=lambda *_: pool())


def status_of(folder):
    with (
        contextlib.suppress(mutfuzz.MutfuzzError),
        contextlib.closing(State(folder / ".mutfuzz", write=False)) as state,
    ):
        return state.status()


def test_counts_are_exact_and_go_on_after_a_resume(tmp_path):
    assert simulate(tmp_path, tests=50).tests == 50
    resumed = simulate(tmp_path, tests=25)
    assert resumed.tests == sum(resumed.verdicts.values()) == 75


def test_a_failure_that_was_not_minimized_survives_a_stop(tmp_path):
    class Failing(SimulatedPool):
        def tested(self, plan, config):
            return Tested(plan.recipe, config, Verdict.CRASH, key=1, failure=Failure(b"the model"))

        def result(self, task):
            if isinstance(task, Minimize):
                raise mutfuzz.MutfuzzError("stop")
            return super().result(task)

    class Minimizing(SimulatedPool):
        def result(self, task):
            return TaskResult(entries=[entry()]) if getattr(task, "crash", 0) == b"the model" else super().result(task)

    with pytest.raises(mutfuzz.MutfuzzError, match="stop"):
        simulate(tmp_path, Failing, tests=1)
    resumed = simulate(tmp_path, Minimizing, tests=1)
    assert (resumed.findings, resumed.pending, len(Corpus(tmp_path / "corpus").findings())) == (1, 0, 1)


def test_a_finding_that_becomes_worse_is_counted_once(tmp_path):
    repros = [entry(patterns=[], verdict=Verdict.CRASH, symptom=Symptom.RAISED), entry(patterns=[])]

    class Worsening(SimulatedPool):
        def tested(self, plan, config):
            return replace(super().tested(plan, config), verdict=Verdict.CRASH, failure=Failure(b""))

        def result(self, task):
            return TaskResult(entries=[repros.pop(0)]) if isinstance(task, Minimize) else super().result(task)

    assert simulate(tmp_path, Worsening, tests=1).severities == {"medium": 1}
    resumed = simulate(tmp_path, Worsening, tests=1)
    assert (resumed.findings, resumed.severities) == (1, {"high": 1})


def test_wrong_results_of_optimization_go_first_and_other_failures_wait_for_their_share():
    other, urgent = Failure(b"").record(), Failure(b"", Urgency.OPTIMIZATION).record()
    backlog = Backlog()
    backlog.spend(100, other)
    assert backlog.due({1: other, 2: urgent}, is_testing=True) == [2]
    assert backlog.due({1: other, 2: urgent}, is_testing=False) == [2, 1]
    backlog.spend(300)
    assert backlog.due({1: other, 2: urgent}, is_testing=True) == [2, 1]


def test_the_backlog_stays_short_however_slow_minimizing_is(tmp_path):
    waiting = []

    class Busy(SimulatedPool):
        def tested(self, plan, config):
            tested = super().tested(plan, config)
            return replace(tested, verdict=Verdict.CRASH, failure=Failure(b"")) if tested.key % 8 == 0 else tested

        def result(self, task):
            return TaskResult(cpu_seconds=50.0) if isinstance(task, Minimize) else super().result(task)

    settings = Settings(workdir=tmp_path / "work", corpus=tmp_path / "corpus", tests=2000)
    result = run_campaign(settings, watch=lambda status: waiting.append(status.pending), make_pool=lambda *_: Busy())
    assert result.verdicts["crash"] > 150
    assert Backlog.most < max(waiting) < 60
    assert result.pending == 0


def test_an_error_that_waits_is_not_queued_again():
    waiting = {1: Failure(b"", error="fx importer KeyError").record(), 2: Failure(b"").record()}
    assert Failure(b"", error="fx importer KeyError").repeats(waiting)
    assert not Failure(b"", error="onnx importer KeyError").repeats(waiting)
    assert not Failure(b"").repeats(waiting)


def test_an_upgrade_drops_caches_and_keeps_findings(tmp_path, monkeypatch):
    stored_corpus(tmp_path / "corpus")
    assert simulate(tmp_path, tests=200).coverage > 20
    monkeypatch.setattr(ledger, "environment", lambda: {"tvm": "9.9", "torch": "9.9"})
    said = []
    upgraded = simulate(tmp_path, say=said.append, tests=1)
    assert (upgraded.tests, len(Corpus(tmp_path / "corpus").findings())) == (201, 1)
    assert upgraded.coverage <= 1
    assert "caches are dropped" in said[0]


def test_the_search_moves_away_from_what_is_unsupported():
    def share_of_fx(guided):
        search, rng, routes = Search(Choice(), ["seed"], guided), random.Random(0), []
        for _ in range(400):
            plan = search.plan(rng, "window", 1)
            routes.append(plan.configs[0].route)
            verdict = Verdict.UNSUPPORTED if routes[-1] == "fx" else Verdict.PASS
            search.learn(Tested(plan.recipe, plan.configs[0], verdict, seconds=0.1), [])
        return routes[200:].count("fx")

    assert share_of_fx(True) < share_of_fx(False) / 3


@real_defect
def test_a_real_campaign_survives_kills_and_finds_a_defect(cli, tmp_path):
    with subprocess.Popen([*MUTFUZZ, "fuzz", *SMALL], stdout=subprocess.DEVNULL) as campaign:
        try:
            wait_for(lambda: (status := status_of(tmp_path)) and status.tests)
            second = cli("fuzz", "--tests", 1)
            assert (second.status, "another campaign" in second.err) == (2, True)
            assert cli("status", "--json").json["running"]
            psutil.Process(campaign.pid).children()[0].kill()
            before = wait_for(lambda: (status := status_of(tmp_path)).findings and status.worker_restarts and status)
            assert cli("report").status == 0
            family = psutil.Process(campaign.pid).children(recursive=True)
        finally:
            campaign.kill()
    assert len(family) >= 2
    wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), 30)
    kept = {finding["id"] for finding in cli("list", "--json").json}
    assert len(kept) >= before.findings

    with subprocess.Popen([*MUTFUZZ, "fuzz", *SMALL, "--json"], stdout=subprocess.PIPE) as campaign:
        wait_for(lambda: cli("status", "--json").json["running"])
        campaign.send_signal(signal.SIGTERM)
        after = json.loads(campaign.communicate(timeout=60)[0])
    assert campaign.returncode == 0
    assert after["tests"] >= before.tests
    assert {finding["id"] for finding in cli("list", "--json").json} >= kept


def test_one_job_with_a_seed_is_repeatable(tmp_path):
    def run(name):
        options = {"model": "resnet18", "route": "onnx", "opt": 0, "jobs": 1, "seed": 3, "tests": 15}
        result = mutfuzz.fuzz(workdir=tmp_path / name, corpus=tmp_path / name / "corpus", **options)
        with contextlib.closing(State(tmp_path / name, write=False)) as state:
            return result.verdicts, [f.id for f in result.new], state.features(), state.get("search")

    first = run("first")
    assert sum(first[0].values()) == 15
    assert first == run("second")


def test_a_full_disk_stops_the_campaign_with_a_message(cli, tmp_path):
    """No file may grow past 4 kB, which is how a full disk looks to SQLite."""
    stored_corpus("corpus")

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    done = subprocess.run([*MUTFUZZ, "fuzz", *SMALL], preexec_fn=fill, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "disk" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert len(Corpus("corpus").findings()) == 1
    assert run_campaign(Settings(tests=3, workdir=Path(".mutfuzz")), make_pool=lambda *_: SimulatedPool()).tests == 3


def test_among_failures_of_one_urgency_the_smallest_is_minimized_first():
    kinds = [(Urgency.OTHER, 9), (Urgency.OTHER, 1), (Urgency.WRONG_RESULT, 5), (Urgency.OTHER, 1)]
    waiting = {i: Failure(b"", urgency, operators=size).record() for i, (urgency, size) in enumerate(kinds)}
    assert Backlog().due(waiting, is_testing=True) == [2, 1, 3, 0]
