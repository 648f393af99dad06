"""`--schedule`, against real MetaSchedule."""

import json

import pytest
import torch
import tvm
import tvm_ffi
from torch import nn
from tvm import s_tir
from tvm.s_tir import meta_schedule as ms

import mutfuzz
from mutfuzz.backends import choice
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.backends.tvm import compiler, metaschedule, schedules, settings, targets, traces, tuning
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.primitives import recording
from mutfuzz.campaign.settings import load_settings
from mutfuzz.dialects.any import subject_of
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.routes.exporters import export
from mutfuzz.runner.remote import jobs
from mutfuzz.support.errors import MutfuzzError
from tests.helpers import graph, reduce

FUSED = choice.quick(Config("onnx", 2))


def network():
    return graph(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.Softmax(-1), shape=(1, 8, 8, 8))


def kernels(model, config=FUSED):
    """As tuning gets them."""
    mod = tvm.relax.get_pipeline("zero")(imported(export(subject_of(model), config), config))
    return {task.task_name: task.dispatched[0] for task in ms.relax_integration.extract_tasks(mod, "llvm")}


def database(folder, workload, *records):
    """Each record is a time and a function that schedules the workload."""
    folder.mkdir(exist_ok=True)
    store = ms.database.JSONDatabase(work_dir=str(folder))
    for seconds, transform in records:
        schedule = s_tir.Schedule(workload)
        transform(schedule)
        target = tvm.target.Target("llvm")
        store.commit_tuning_record(
            ms.database.TuningRecord(schedule.trace, store.commit_workload(workload), [seconds], target)
        )
    return str(folder)


def tiled(schedule):
    block = schedule.get_sblock("conv2d_nchw")
    _, channels, rows, *_ = schedule.get_loops(block)
    outer, inner = schedule.split(channels, [None, 4])
    schedule.reorder(outer, rows, inner)
    schedule.parallel(outer)
    schedule.compute_inline(schedule.get_sblock("pad_temp"))


def truncating(schedule):
    schedule.unsafe_set_dtype(schedule.get_sblock("conv2d_nchw"), 0, "float16")
    tiled(schedule)


@pytest.fixture(scope="module")
def convolution():
    return next(workload for name, workload in kernels(network()).items() if "conv2d" in name)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_random_schedules_are_applied_and_right(sandbox, target):
    config = FUSED.but(target=target, schedule="random:1")
    outcome = sandbox.test(network(), config, Probe(coverage=True))
    assert outcome.verdict == Verdict.PASS
    assert "pass:MetaSchedule" in outcome.features
    first, again, other = (sandbox.call(jobs.pinned, network(), config.but(schedule=f"random:{n}")) for n in (1, 1, 2))
    assert first == again
    assert schedules.pinned(first[settings.SCHEDULE]) != schedules.pinned(other[settings.SCHEDULE])
    assert sandbox.test(network(), first).verdict == Verdict.PASS


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_printed_trace_gives_the_same_kernel(target):
    for workload in kernels(network()).values():
        drawn = list(metaschedule.candidates(workload["main"], targets.named(target).tuning_spec, 1, Monitor()))
        assert drawn
        for schedule in drawn:
            trace = recording.replayed(recording.lines_of(schedule, "main"), "main", workload["main"]).traces["main"]
            again = s_tir.Schedule(workload)
            exec("\n".join(trace), {"sch": again})
            assert not any(map(traces.has_variables, trace))
            assert tvm_ffi.structural_equal(again.mod["main"], schedule.mod["main"])


def test_a_trace_is_fitted_to_a_kernel_that_lacks_a_block(convolution):
    schedule = recording.Recorder(convolution)
    tiled(schedule)
    (other,) = kernels(graph(nn.Conv2d(8, 16, 1, bias=False), shape=(1, 8, 8, 8))).values()
    fitted = recording.replayed(['sch.compute_inline("gone")', *schedule.traces["main"]], "main", other["main"])
    assert list(map(traces.primitive, fitted.traces["main"])) == ["split", "reorder", "parallel", "compute_inline"]


def test_later_lines_keep_their_loops_when_a_split_is_left_out():
    trace = ['sch.split(sch.get_loops("a")[0], [2, None, 4])', 'sch.unroll(sch.get_loops("a")[3])']
    assert traces.without(trace, {0}) == ['sch.unroll(sch.get_loops("a")[1])']


def test_texts_of_a_trace_stay_texts(convolution):
    hostile, schedule = '"); raise SystemExit #\n', recording.Recorder(convolution)
    schedule.annotate(schedule.get_sblock("conv2d_nchw"), hostile, hostile)
    again = recording.replayed(schedule.traces["main"], "main", convolution["main"])
    assert again.get(again.get_sblock("conv2d_nchw")).annotations[hostile] == hostile


@pytest.mark.parametrize(
    "line",
    [
        "print(1)",
        "sch.show()",
        "sch.split(open('x'), [2])",
        "sch.unroll(sch.mod.__class__)",
        "sch.unroll(1); sch.unroll(2)",
        "sch.transform_layout('a', ('write', 0), lambda i: [exit()])",
        "sch.annotate('a', 'pragma_import_llvm', 'x.ll')",
    ],
)
def test_a_stored_trace_can_do_nothing_but_schedule(line):
    with pytest.raises(MutfuzzError, match="damaged"):
        schedules.parse(f"random:1@{json.dumps({'main': [line]})}")


def test_a_trace_of_format_2_still_applies_and_is_written_anew(sandbox):
    instructions = [["GetSBlock", [], ["conv2d_nchw", "main"], ["b0"], None]]
    instructions.append(["UnsafeSetDType", ["b0"], [0, "float16"], [], None])
    name = next(name for name in kernels(network()) if "conv2d" in name)
    config = FUSED.but(schedule=schedules.parse(f"database@{json.dumps({name: instructions})}"))
    assert sandbox.test(network(), config).verdict == Verdict.WRONG_RESULT
    (trace,) = schedules.pinned(sandbox.call(jobs.pinned, network(), config)[settings.SCHEDULE]).values()
    assert trace == ['sch.unsafe_set_dtype(sch.get_sblock("conv2d_nchw"), 0, "float16")']


def test_a_candidate_that_does_not_build_gives_way_to_the_next():
    model, config = graph(nn.Linear(8, 8, bias=False), shape=(8, 8)), FUSED.but(schedule="random:1")
    tried = []

    def build(mod):
        tried.append(mod)
        if len(tried) == 1:
            raise RuntimeError("no")

    tuner = tuning.Tuner(config, Monitor(), build)
    compiler.optimize(imported(export(subject_of(model), config), config), config, Monitor(), tuner)
    assert (len(tried), len(tuner.applied)) == (2, 1)


def test_what_tuning_would_notice_is_no_finding():
    tuned, died = Config(schedule="random:1"), Outcome(Verdict.CRASH, "runtime", Symptom.DIED)
    unnoticed = Outcome(Verdict.CRASH, "runtime", Symptom.RAISED, "KernelFault: read", hints=frozenset({Hint.WATCHED}))
    assert choice.unless_discarded(died, tuned).verdict == Verdict.INCONCLUSIVE
    assert choice.unless_discarded(died, Config()) == died
    assert choice.unless_discarded(unnoticed, tuned) == unnoticed


def test_check_takes_the_fastest_record(warm, tmp_path, convolution):
    torch.manual_seed(0)
    subject = (
        nn.Sequential(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.Softmax(-1)).eval(),
        (torch.randn(1, 8, 8, 8),),
    )
    good = database(tmp_path / "good", convolution, (1.0, tiled), (2.0, truncating))
    bad = database(tmp_path / "bad", convolution, (2.0, tiled), (1.0, truncating))
    checked = mutfuzz.check(subject, route="onnx", opt=2, schedule=["default", good, bad])
    results = checked.results
    assert "the schedule is at fault" in checked.diagnosis.text
    assert [(r.schedule, r.verdict) for r in results] == [("default", "pass"), (good, "pass"), (bad, "wrong-result")]
    (other,) = mutfuzz.check((nn.Tanh(), (torch.randn(3),)), route="onnx", opt=2, schedule=good).results
    assert other.verdict == Verdict.UNSUPPORTED
    assert "no record for any kernel" in other.message


def test_a_trace_is_reduced_and_needs_no_database_afterwards(sandbox, tmp_path, convolution):
    folder, entries = database(tmp_path, convolution, (1.0, truncating)), []
    (finding,), _ = reduce(sandbox, network(), FUSED.but(schedule=folder), entries)
    assert (finding.component, finding.culprit, finding.nodes) == ("schedule", "unsafe_set_dtype", 1)
    assert finding.summary()["schedule"] == "database"  # its path is the user's
    assert finding.signature == ["tvm", "sch.unsafe_set_dtype"]
    assert schedules.length(finding.config[settings.SCHEDULE]) == 1
    assert folder not in entries[0].files["repro.py"].decode()


def test_bad_values_are_named(warm, tmp_path):
    def error(value):
        with pytest.raises(MutfuzzError) as raised:
            mutfuzz.check((nn.Tanh(), (torch.randn(3),)), route="onnx", schedule=value)
        return str(raised.value)

    assert "whole number" in error("random:x")
    assert f"{tmp_path / 'gone'} is not a folder" in error(str(tmp_path / "gone"))
    assert "has no database_workload.json" in error(tmp_path)
    for name in schedules.DATABASE_FILES:
        (tmp_path / name).touch()
    assert "no valid record" in error(tmp_path)
    (tmp_path / schedules.DATABASE_FILES[0]).write_text("{cut off\n")
    assert f"{tmp_path}: TVM cannot read" in error(tmp_path)


def test_a_folder_in_a_yaml_file_is_relative_to_it(tmp_path, convolution):
    folder = database(tmp_path / "logs", convolution, (1.0, tiled))
    (tmp_path / "c.yaml").write_text(json.dumps({"schedule": ["random:3", "logs"]}))
    assert load_settings(tmp_path / "c.yaml", {}).choice["schedule"] == ("random:3", folder)
