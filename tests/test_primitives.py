"""The search among schedule primitives, against real TVM."""

import inspect
import json
import random
from pathlib import Path

import pytest
from torch import nn
from tvm import s_tir

import mutfuzz
from mutfuzz.backends import choice
from mutfuzz.backends.tvm import schedules, settings, traces
from mutfuzz.backends.tvm.primitives import drawing, moves, recording
from mutfuzz.backends.tvm.primitives.culprits import Bench
from mutfuzz.campaign.kernel_share import KernelShare
from mutfuzz.campaign.settings import load_settings
from mutfuzz.dialects.any import adopt
from mutfuzz.dialects.tvmscript import parsing, source
from mutfuzz.inputs import crashfile
from mutfuzz.model.config import Config
from mutfuzz.model.steering import Steering
from mutfuzz.model.verdict import Verdict
from mutfuzz.runner.remote import jobs
from tests.helpers import graph, real_defect, reduce

SCRIPT = choice.quick(Config("tvmscript"))
KERNEL = """\
@T.prim_func(s_tir=True)
def main(X: T.Buffer((6, 4)), W: T.Buffer((4, 4)), Y: T.Buffer((8, 4))):
    P, S = T.sblock_alloc_buffer((9, 4)), T.sblock_alloc_buffer((9, 4))
    for i, j in T.grid(9, 4):
        with T.sblock("pad"):
            vi, vj = T.axis.remap("SS", [i, j])
            P[vi, vj] = T.if_then_else(1 <= vi and vi < 7, X[vi - 1, vj], T.float32(0))
    for i, j, k in T.grid(9, 4, 4):
        with T.sblock("product"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                S[vi, vj] = T.float32(0)
            S[vi, vj] = S[vi, vj] + P[vi, vk] * W[vk, vj]
    for i, j in T.grid(8, 4):
        with T.sblock("window"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = S[vi, vj] - S[vi + 1, vj]
"""


@pytest.fixture(scope="module")
def kernel():
    return parsing.parse(source.Script(KERNEL.splitlines(), {}))


def scheduled(*trace, **options):
    return SCRIPT.but(schedule=f"primitives:1@{json.dumps({'main': trace})}", **options)


def test_every_primitive_is_drawn_or_listed_as_left_out():
    queries = ("_", "get", "sample", "can_", "copy", "seed", "fork_seed", "show", "work_on", "remove_rv", "enter_")
    of_tvm = {
        name for name, _ in inspect.getmembers(s_tir.Schedule, inspect.isfunction) if not name.startswith(queries)
    }
    assert of_tvm - {"same_as", "is_"} == set(traces.PRIMITIVES) == {*moves.MOVES, *moves.LEFT_OUT}
    listed = (Path(__file__).parents[1] / "docs" / "tvmscript.md").read_text()
    assert all(f"`{name}`" in listed for name in moves.LEFT_OUT)


def test_a_seed_gives_one_trace_which_replays_to_the_same_kernel(kernel, monkeypatch):
    for fatal in ("loop_partition", "merge", "reindex", "cache_index"):  # they can kill the process
        monkeypatch.setitem(moves.WEIGHTS, fatal, 0)
    used = set()
    for seed in range(25):
        first, again = (
            drawing.Drawer("main", kernel, random.Random(seed), False, [list], lambda *_: None) for _ in "12"
        )
        assert first.draw() == again.draw() == recording.replayed(first.trace, "main", kernel).traces.get("main", [])
        used.update(map(traces.primitive, first.trace))
    assert len(used) >= 20


def test_threads_that_would_need_each_other_are_seen(kernel):
    bench, bind = Bench(kernel), 'sch.bind(sch.get_loops("{}")[0], "threadIdx.x")'.format
    launches = [bind("pad"), bind("product"), bind("window")]
    with_a_local_buffer = [*launches, 'sch.set_scope("pad", 0, "local")']
    right, wrong = (recording.replayed(trace, "main", kernel).mod["main"] for trace in (launches, with_a_local_buffer))
    assert bench.need_of_cooperation(right) is None
    assert "the local buffer P" in bench.need_of_cooperation(wrong)


def test_the_kernels_of_a_network_hold_small_integers(sandbox):
    network = graph(nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2), shape=(1, 4, 4, 4))
    unfused, fused = (sandbox.call(jobs.kernels, network, choice.quick(Config("fx", opt)), 0) for opt in (0, 2))
    assert len(fused) < len(unfused)
    assert ["select", "sum_of_products", "add", "max"] in [[node.label for node in model.nodes] for model, _ in fused]
    for model, config in fused:
        assert all(x.equal(x.round()) and x.abs().max() <= 4 for x in model.inputs.values())
        assert sandbox.test(model, config).verdict == Verdict.PASS


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_random_primitives_run(sandbox, kernel, target):
    model, steering = adopt(kernel, "kernel").graph, Steering(frozenset(moves.MOVES))
    configs = [
        sandbox.call(jobs.pinned, model, SCRIPT.but(target=target, schedule=f"primitives:{n}"), steering)
        for n in range(6)
    ]
    right = [config for config in configs if sandbox.test(model, config).verdict == Verdict.PASS]
    assert len(right) >= 3
    assert sum(schedules.length(config[settings.SCHEDULE]) for config in right) >= 2 * len(right)
    assert all(("Idx.x" in config[settings.SCHEDULE]) == (target == "cuda") for config in right)


@real_defect
def test_the_first_wrong_primitive_is_blamed(sandbox, kernel):
    config = scheduled(
        'sch.split(sch.get_loops("pad")[0], [None, 3])',
        'sch.loop_partition(sch.get_loops("product")[2], [2, None])',
        'sch.unroll(sch.get_loops("window")[1])',
    )
    (finding,), _ = reduce(sandbox, adopt(kernel, "kernel").graph, config, is_brief=True, is_public=True)
    assert (finding.signature, finding.nodes) == (["tvm", "sch.loop_partition"], 1)
    assert schedules.length(finding.config[settings.SCHEDULE]) == 1
    assert "+" in finding.diff and "T.init()" in finding.diff
    assert finding.title.startswith("sch.loop_partition: ")


@real_defect
def test_a_title_names_the_steps_that_the_wrong_primitive_needs(sandbox):
    crash = crashfile.loads((Path(__file__).parents[1] / "corpus" / "7448cd572a" / "minimal.pt").read_bytes())
    (finding,), _ = reduce(sandbox, crash.model, crash.config, is_brief=True, is_public=True)
    assert finding.title.startswith("sch.blockize after split and fuse: ")


@real_defect
def test_loops_that_are_right_as_written_put_the_blame_on_a_tir_pass(sandbox, kernel):
    config = scheduled(
        'sch.cache_read(sch.get_sblock("window"), 0, "global")',
        'sch.cache_write(sch.get_sblock("pad"), 0, "global")',
        'sch.reverse_compute_at(sch.get_sblock("P_global"), sch.get_loops("pad")[1])',
        'sch.vectorize(sch.get_loops("pad")[1])',
    )
    (finding,), _ = reduce(sandbox, adopt(kernel, "kernel").graph, config, is_brief=True, is_public=True)
    assert (finding.component, finding.culprit) == ("lowering", "tirx.VectorizeLoop")


def test_the_share_follows_the_yield_unless_the_user_decides():
    def share(**options):
        return KernelShare.of(load_settings(None, options), is_narrowed=bool(options))

    assert share(schedule="primitives").is_all
    assert not share(opt=2).is_due(1.0)
    fruitful, dry = share(), share()
    fruitful.returns.add(600, 100)
    dry.returns.add(0, 100)
    assert dry.share(1.0) < share().share(1.0) < fruitful.share(1.0)


@real_defect
@pytest.mark.slow
def test_a_campaign_finds_a_primitive_and_then_steers_around_it(tmp_path):
    options = {"schedule": "primitives", "target": "cpu", "model": "resnet18", "jobs": 1, "seed": 1, "tests": 60}
    first = mutfuzz.fuzz(corpus=tmp_path / "corpus", workdir=tmp_path / "first", **options)
    assert first.routes == {"tvmscript": 60}
    assert any(finding.component == "schedule" and finding.verdict == "wrong-result" for finding in first.new)
    again = mutfuzz.fuzz(corpus=tmp_path / "corpus", workdir=tmp_path / "again", **options)
    assert again.verdicts.get("wrong-result", 0) < first.verdicts["wrong-result"]
