"""What goes wrong around the work: signals, pipes, damaged files, scripts, containers and network file systems."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz.campaign import state as state_module
from mutfuzz.campaign.backlog import Failure
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.state import State
from mutfuzz.campaign.tasks import Minimize, TaskResult, Tested
from mutfuzz.corpus import replay, store
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.verdict import Verdict
from mutfuzz.runner import channel
from mutfuzz.triage import confirm
from mutfuzz.triage.explain import details
from tests.helpers import FIXTURES, MUTFUZZ, entry, real_defect, stored_corpus
from tests.simulated import SimulatedPool

Tested.__test__ = False
STATE = Path(".mutfuzz/state.sqlite")


def simulate(pool=SimulatedPool, say=print, watch=lambda _: None, **options):
    return run_campaign(Settings(**options), say, watch, lambda *_: pool())


class Finding(SimulatedPool):
    """Every test fails, with the same defect."""

    def tested(self, plan, config):
        return Tested(plan.recipe, config, Verdict.CRASH, key=plan.recipe.number, failure=Failure(b"the model"))

    def result(self, task):
        return TaskResult(entries=[entry()]) if isinstance(task, Minimize) else super().result(task)


@real_defect
@pytest.mark.parametrize(
    ("module", "step"),
    [(confirm, "_shows"), (channel, "receive"), (details, "workaround"), (store, "write_file")],
    ids=["confirming", "replacing the process", "localizing", "storing"],
)
def test_ctrl_c_at_the_end_of_a_reduction_keeps_the_finding(module, step, warm, tmp_path, monkeypatch):
    original, labels, pressed = getattr(module, step), [], []

    def interrupted(*arguments, **keywords):
        if not pressed and (step == "workaround" or any("confirming" in label for label in labels)):
            pressed.append(True)
            signal.raise_signal(signal.SIGINT)
        return original(*arguments, **keywords)

    monkeypatch.setattr(module, step, interrupted)
    model = (nn.Sequential(nn.SELU()), torch.linspace(-1, 1, 4))
    result = mutfuzz.minimize(
        model, route="export", opt=0, corpus=tmp_path, progress=lambda text, *_: labels.append(text)
    )
    assert (result.complete, [f.ops for f in result.findings]) == (False, [["SELU"]])
    assert [f.ops for f in Corpus(tmp_path).findings()] == [["SELU"]]


def test_ctrl_c_while_a_campaign_confirms_leaves_the_failure_for_the_next_run(cli):
    class Interrupted(Finding):
        def collect(self, seconds):
            if any(isinstance(task, Minimize) for task in self._tasks):
                signal.raise_signal(signal.SIGINT)
                return []
            return super().collect(seconds)

    stopped = simulate(Interrupted, tests=1)
    assert (stopped.findings, stopped.pending) == (0, 1)

    class Passing(Finding):
        tested = SimulatedPool.tested

    resumed = simulate(Passing, tests=1)
    assert (resumed.findings, resumed.pending) == (1, 0)


def test_a_finding_is_counted_though_it_cannot_be_announced(cli):
    def closed(_):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        simulate(Finding, closed, tests=1)
    assert cli("status", "--json").json["findings"] == len(Corpus("corpus").findings()) == 1


SIMULATED = """
from tests.simulated import SimulatedPool
from mutfuzz.campaign import coordinator
from mutfuzz.cli.main import main
coordinator.LocalPool = lambda *_: SimulatedPool()
main()
"""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ([*MUTFUZZ, "list"], 0),
        ([*MUTFUZZ, "show", entry().finding.id], 0),
        ([*MUTFUZZ, "show", "unknown"], 2),
        ([sys.executable, "-c", SIMULATED, "fuzz"], 0),  # it has no end of its own
    ],
)
def test_a_closed_pipe_does_not_change_the_exit_status(command, status, cli):
    stored_corpus("corpus")
    reader, writer = os.pipe()
    os.close(reader)
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    with open(writer, "wb") as pipe:
        assert subprocess.run(command, stdout=pipe, stderr=pipe, env=environment, timeout=120).returncode == status


SCRIPT = entry().files["repro.py"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("finding.json", b"{", "JSONDecodeError"),
        ("repro.py", b"", "repro.py is empty"),
        ("repro.py", b"\0" * 100, "repro.py is damaged"),
        ("repro.py", SCRIPT[: SCRIPT.index(b"torch.testing")], "cut off"),
        ("repro.py", SCRIPT[:-9], "SyntaxError"),
    ],
    ids=["record", "empty", "zeroed", "without its last line", "within its last line"],
)
def test_replay_does_not_take_damage_for_a_fix(name, content, cause, cli, monkeypatch):
    monkeypatch.setattr(replay.Environment, "version", lambda *_: "0")
    (finding,) = stored_corpus("corpus").findings()
    Path(finding.path, name).write_bytes(content)
    for run in (cli("replay", "--record"), cli("replay", finding.id)):
        assert (run.status, finding.id in run.err, cause in run.err, "fixed" in run.out) == (2, True, True, False)


def test_no_shipped_script_counts_as_damaged():
    assert {replay.script_damage(f) for f in Corpus(Path(__file__).parents[1] / "corpus").findings()} == {None}


def altered(statement):
    with contextlib.closing(sqlite3.connect(STATE)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    "damage",
    [
        lambda: STATE.write_bytes(b"not a database" * 100),
        lambda: STATE.write_bytes(STATE.read_bytes()[:6000]),
        lambda: STATE.write_bytes(STATE.read_bytes()[:4096].ljust(STATE.stat().st_size, b"\xff")),
        lambda: altered("DROP TABLE documents"),
        lambda: altered("UPDATE documents SET json = substr(json, 1, 9)"),
        lambda: altered("UPDATE documents SET json = '[1]'"),
    ],
    ids=["other file", "truncated", "overwritten", "table", "text", "value"],
)
def test_a_damaged_state_gets_one_message_and_is_left_as_it_is(damage, cli):
    simulate(tests=20)
    damage()
    before = STATE.read_bytes()
    for command in ("status", "report", "fuzz"):
        run = cli(command)
        assert (run.status, "Traceback" in run.err) == (2, False)
        assert run.err.splitlines()[-1].startswith(f"mutfuzz: {STATE}: the file is damaged")
    assert STATE.read_bytes() == before


def test_a_damaged_search_state_is_named(cli):
    simulate(tests=20)
    altered("UPDATE documents SET json = '{\"pool\": 1}' WHERE name = 'search'")
    with pytest.raises(mutfuzz.MutfuzzError, match=r"state\.sqlite: the file is damaged"):
        simulate(tests=1)


def stop_with_a_pending_model():
    class Stopping(Finding):
        def result(self, task):
            if isinstance(task, Minimize):
                raise mutfuzz.MutfuzzError("stop")
            return super().result(task)

    with pytest.raises(mutfuzz.MutfuzzError, match="stop"):
        simulate(Stopping, tests=1)


@pytest.mark.parametrize("damaged", ["substr(crash, 1, 4)", "zeroblob(length(crash))", "'the mode1'"])
def test_a_damaged_pending_model_is_named(damaged, cli):
    stop_with_a_pending_model()
    altered(f"UPDATE pending SET crash = {damaged}")
    with pytest.raises(mutfuzz.MutfuzzError, match=r"state\.sqlite: the file is damaged \(a model that waits"):
        simulate(tests=1)


def test_a_pending_model_without_a_checksum_is_minimized(cli):
    stop_with_a_pending_model()
    altered("UPDATE pending SET origin = json_remove(origin, '$.crc32')")
    assert simulate(Finding, tests=1).findings == 1


@pytest.mark.parametrize("is_old", [False, True], ids=["new", "left in WAL mode"])
def test_a_campaign_and_its_status_need_no_shared_memory(is_old, cli, monkeypatch):
    """SQLite's `unix-dotfile` layer has none, like NFS."""
    if is_old:
        shutil.copytree(FIXTURES / "v1" / "campaign", STATE.parent)
        assert STATE.read_bytes()[18] == 2  # WAL
    connect, seen = sqlite3.connect, []
    monkeypatch.setattr(
        state_module.sqlite3, "connect", lambda path, **more: connect(f"file:{path}?vfs=unix-dotfile", uri=True, **more)
    )
    result = simulate(tests=30, watch=lambda _: seen.append(cli("status", "--json").json))
    assert (result.tests, STATE.read_bytes()[18]) == (36 if is_old else 30, 1)
    assert (seen[-1]["running"], seen[-1]["tests"]) == (True, result.tests)


def test_what_a_killed_campaign_left_in_its_wal_file_is_kept(cli):
    shutil.copytree(FIXTURES / "v1" / "campaign", "live")
    with contextlib.closing(sqlite3.connect("live/state.sqlite")) as database:
        with database:
            database.execute("INSERT INTO documents VALUES ('last', '1')")
        shutil.copytree("live", STATE.parent)
    with contextlib.closing(State(STATE.parent, write=True)) as state:
        assert state.get("last") == 1


BUILD = "import sys, torch\ndef build():\n    {}\n    return torch.nn.ReLU(), torch.ones(2)\n"
PARSER = "import argparse; p = argparse.ArgumentParser(); p.add_argument('--weights', required={}); p.parse_args()"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import sys\nsys.exit()", "line 2: it calls sys.exit()"),
        (BUILD.format("sys.exit('no GPU')"), "line 3: it calls sys.exit('no GPU')"),
        (PARSER.format(True), "arguments are required: --weights"),
        (BUILD.format("input('Which one?')"), "line 3: it calls input()"),
    ],
    ids=["at the top", "in the function", "argparse", "input"],
)
@pytest.mark.parametrize("arguments", [["script.py"], ["fine.py", "--data", "script.py:build"]], ids=["model", "data"])
def test_a_file_that_acts_as_a_script_gets_one_message(text, cause, arguments, cli, warm):
    Path("script.py").write_text(text)
    Path("fine.py").write_text(BUILD.format("pass"))
    run = cli("check", *arguments)
    message = run.err.splitlines()[-1]
    assert (run.status, message.startswith("mutfuzz: script.py: "), cause in message) == (2, True, True)


def test_argparse_gives_a_model_its_defaults(cli, warm):
    Path("script.py").write_text(BUILD.format(PARSER.format(False)))
    assert cli("check", "script.py", "--route", "onnx", "--opt", 0).status == 0


@pytest.mark.parametrize(("call", "cause"), [("sys.exit(3)", "SystemExit: 3"), ("input()", "EOFError")])
def test_a_model_that_exits_or_asks_as_it_runs_is_invalid(call, cause, cli, warm):
    Path("script.py").write_text(
        f"import sys, torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        {call}\n"
        "def build():\n    return Net(), torch.ones(2)\n"
    )
    run = cli("check", "script.py", "--route", "onnx", "--opt", 0)
    assert (run.status, "invalid" in run.out, cause in run.out) == (2, True, True)
