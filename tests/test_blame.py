"""Blame, identity and options on real TVM."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz.backends import choice
from mutfuzz.backends.monitor import Probe, Step
from mutfuzz.backends.script import script
from mutfuzz.backends.tvm.settings import GUARD
from mutfuzz.campaign.ledger import knowledge_of
from mutfuzz.corpus.outline import outline
from mutfuzz.corpus.store import Corpus
from mutfuzz.dialects.any import adopt
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.edit import cast
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.triage.explain.blame import blame
from mutfuzz.triage.reduce.problem import Prober, Problem
from tests.helpers import CASES, MUTFUZZ, graph, real_defect, reduce

LAYOUT = ("ConvertLayout",)


@real_defect
@pytest.mark.parametrize(
    ("case", "route", "passes", "component", "culprit", "function"),
    [
        ("selu_scale", "export", (), "importer", "_elu", "_elu"),
        ("nearest_resize_7_to_4", "export", (), "importer", "_upsample_nearest2d", "_upsample_impl"),
        ("last_token_select", "export", (), "importer", "_select", "_select"),
        ("chunk_gate", "onnx", (), "importer", "Gather._impl_v13", "Gather._impl_v13"),
        ("groupnorm_large_mean", "export", (), "operator", "relax.nn.group_norm", "group_norm"),
        ("half_global_avgpool", "export", (), "operator", "relax.mean", "_te_mean"),
        ("layout_conv_then_transposed_conv", "export", LAYOUT, "pass", "ConvertLayout", "InferLayoutConv2dTranspose"),
    ],
)
def test_the_component_is_measured(warm, tmp_path, case, route, passes, component, culprit, function):
    (finding,) = mutfuzz.minimize(CASES / f"{case}.py", route=route, opt=0, passes=passes, corpus=tmp_path).findings
    assert (finding.component, finding.culprit, finding.source.function) == (component, culprit, function)
    assert not finding.reason.startswith("inferred")


@pytest.mark.parametrize("opt", [0, 4])
def test_a_healthy_model_is_right_whichever_optional_steps_are_left_out(sandbox, opt):
    model, config = graph(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Softmax(1)), Config("onnx", opt)
    events = []
    assert sandbox.test(model, config, Probe(trace=True), progress=events.append).verdict == "pass"
    assert all(isinstance(event, Step) for event in events)
    optional = list(dict.fromkeys(step.name for step in events if step.optional))
    assert {"StaticPlanBlockMemory", "tirx.UnrollLoop", "LLVM's optimizer"} <= set(optional)
    for kept in range(0, len(optional), 2):
        assert sandbox.test(model, config, Probe(skipped=frozenset(optional[kept:]))).verdict == "pass", optional[kept]


def ids(sandbox, *cases):
    return [finding.id for model, config in cases for finding in reduce(sandbox, model, config)[0]]


@real_defect
def test_the_reader_that_trips_in_a_pass_does_not_split_the_finding(sandbox):
    first, second = ids(
        sandbox,
        (graph(lambda x: x.minimum(x * 2)), Config("onnx", passes=LAYOUT)),
        (graph(lambda x: torch.stack([x, x]).relu(), shape=(3, 3)), Config(passes=LAYOUT, decompose=False)),
    )
    assert first == second


@real_defect
def test_a_wrong_kernel_has_one_id_after_any_importer(sandbox):
    text = """<ir_version: 8, opset_import: ["" : 18]>
    g (float[3,3,3] x, float[1,2,2] u) => (float[3,3,3] y) <int64[1,2,2] i = {0,2,1,0}> {
      y = ScatterElements(x, i, u)
    }"""
    feed = {"x": np.zeros((3, 3, 3), np.float32), "u": np.arange(1, 5, dtype=np.float32).reshape(1, 2, 2)}
    index = torch.tensor([[[0, 2], [1, 0]]])
    scatter, same, other = ids(
        sandbox,
        (adopt((onnx.parser.parse_model(text), feed), "model").graph, Config("onnx")),
        (graph(lambda x: x.scatter(0, index, x[:1, :2, :2] + 1), shape=(3, 3, 3)), Config("export")),
        (graph(lambda x: x + 10000, nn.GroupNorm(2, 4)), Config("export")),
    )
    assert scatter == same != other


@real_defect
def test_negative_indices_that_reach_one_operator_are_one_finding(sandbox):
    index = torch.tensor([-1, 1])
    by_tensor, on_fx, by_number = ids(
        sandbox,
        (graph(lambda x: x[index], shape=(4, 3)), Config("export")),
        (graph(lambda x: x[:, index], shape=(4, 3)), Config("fx")),
        (graph(lambda x: x[-1], shape=(4, 3)), Config("export")),
    )
    assert by_tensor == on_fx == by_number


@real_defect
def test_a_wrong_dtype_of_a_convolution_is_not_taken_for_a_shipped_crash(sandbox):
    crashes = [finding for finding in Corpus(CASES.parents[1] / "corpus").findings() if finding.verdict == "crash"]
    knowledge = knowledge_of(list(map(outline, crashes)))
    model = cast(graph(nn.Conv2d(4, 2, 1, bias=False)), torch.float16)
    (finding,), _ = reduce(sandbox, model, Config("export"), knowledge=knowledge)
    assert (finding.verdict, finding.severity, "cb80422175" in finding.aliases) == ("wrong-result", "high", False)


@real_defect
def test_check_and_minimize_name_the_same_pass_and_workaround(warm, tmp_path):
    case, options = CASES / "layout_conv_layernorm.py", {"route": "onnx", "opt": 0, "passes": ("FoldConstant", *LAYOUT)}
    diagnosis = mutfuzz.check(case, **options).diagnosis
    (finding,) = mutfuzz.minimize(case, corpus=tmp_path, **options).findings
    assert diagnosis.culprit_pass == finding.culprit == "ConvertLayout"
    assert diagnosis.workaround == "Leave out `--pass ConvertLayout`"
    assert finding.workaround == "Leave out `relax.transform.ConvertLayout`"


def branch(body, opset=18):
    text = f"""<ir_version: 8, opset_import: ["" : {opset}]>
    g (bool c, float[1,1,7,7] x) => (float[1,1,?,?] y) <int64[4] sizes = {{1,1,3,7}}> {{
      y = If(c) <then_branch = t () => (float[1,1,?,?] a) {{ n = Neg(x) a = {body} }},
                 else_branch = e () => (float[1,1,?,?] b) {{ b = Relu(x) }}>
    }}"""
    feed = {"c": np.array(True), "x": np.random.default_rng(0).standard_normal((1, 1, 7, 7), np.float32)}
    return adopt((onnx.parser.parse_model(text), feed), "model").graph


@real_defect
def test_two_defects_inside_an_if_are_two_findings_without_it(sandbox):
    bodies = (
        'MaxPool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_LOWER">(n)',
        'Resize<mode="linear", antialias=1>(n, , , sizes)',
    )
    found = [reduce(sandbox, branch(body), Config("onnx"))[0] for body in bodies]
    assert [[finding.ops for finding in findings] for findings in found] == [[["MaxPool"]], [["Resize"]]]


@pytest.mark.parametrize("route", ["onnx", "onnx-dynamo"])
def test_a_script_leaves_out_the_input_that_the_exporter_dropped(sandbox, route):
    nodes = Node("ones", "torch.ones_like", (Ref("a"),)), Node("y", "operator.add", (Ref("b"), Ref("ones")))
    model, config = Model({"a": torch.rand(3), "b": torch.rand(3)}, nodes, ("y",)), Config(route)
    used = sandbox.call(jobs.used_inputs, model, config)
    assert used == (1,) or route == "onnx-dynamo"
    for outcome in (Outcome(Verdict.CRASH), Outcome(Verdict.EXPORTER_BUG)):
        printed, raised = sandbox.call(jobs.script, script(model, config, outcome, used, 60, 1 << 30))
        assert ("actual:" in printed, raised) == (True, None)


@pytest.mark.parametrize("verdict", [Verdict.CRASH, Verdict.EXPORTER_BUG])
@pytest.mark.parametrize("outputs", ["uint64[2] y", "uint64[2] y, float[2] z"])
def test_a_script_reads_onnx_runtimes_spelling_of_uint64(sandbox, outputs, verdict):
    text = f"g (uint64[2] x) => ({outputs}) {{ y = Add(x, x) z = Cast<to=1>(x) }}"
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {text}')
    model = adopt((proto, {"x": np.array([1, 2], np.uint64)}), "model").graph
    printed, raised = sandbox.call(jobs.script, script(model, Config("onnx"), Outcome(verdict), (0,), 60, 1 << 30))
    assert (printed.count("tensor([2, 4], dtype=torch.uint64)"), raised) == (2, None)


@pytest.mark.parametrize(
    "config",
    [
        Config("onnx", 3, opset=13, fold=False, passes=("FoldConstant", "TopologicalSort")),
        choice.quick(Config("torchscript", decompose=False, target='{"kind": "llvm", "mcpu": "nehalem"}')),
    ],
)
def test_the_printed_flags_repeat_the_test(cli, warm, monkeypatch, config):
    tested = []
    monkeypatch.setattr("mutfuzz.cli.models._print_check", lambda result: tested.extend(result.results))
    stored = Config("export", decompose=False, dynamic=False)
    for own in (None, stored):
        Path("model.pt").write_bytes(crashfile.dumps(Crash(graph(nn.Tanh()), own)))
        cli("check", "model.pt", *shlex.split(choice.flags(config, own)))
    cli("check", "model.pt", *shlex.split(choice.flags(Config(), stored)))
    assert [result.config for result in tested] == [config, config, Config()]


def test_verbose_shows_what_every_process_drops(tmp_path):
    Path(tmp_path, "m.pt").write_bytes(crashfile.dumps(Crash(graph(torch.erfinv))))
    command = [*MUTFUZZ, "check", tmp_path / "m.pt", "--route", "fx", "--opt", "0", "--verbose"]
    assert (
        "mutfuzz.runner.trial: the compiler raised in importer"
        in subprocess.run(command, capture_output=True, text=True, check=False).stderr
    )


def test_a_stored_record_cannot_have_a_module_imported(tmp_path, warm):
    (tmp_path / "crash.pt").write_bytes(crashfile.dumps(Crash(graph(nn.ReLU()), Config(backend="antigravity"))))
    with pytest.raises(mutfuzz.MutfuzzError, match=r"unknown backend 'antigravity'.*MUTFUZZ_BACKEND"):
        mutfuzz.check(tmp_path / "crash.pt")


@real_defect
def test_a_later_call_that_is_wrong_on_one_route_alone_is_blamed_on_its_importer(sandbox):
    """PyTorch shortens each row that it looks up, in place. So the first call's row is imported short already."""
    embedding = nn.Embedding(8, 4, max_norm=1)
    embedding.weight.data = torch.arange(32.0).reshape(8, 4)
    model = adopt((embedding, torch.tensor([7])), "model").graph
    problem = Problem(Prober(sandbox), model, Config("fx"), sandbox.test(model, Config("fx")))
    assert problem.outcome.needs_other_inputs
    assert blame(problem).component == "importer"


@real_defect
def test_a_step_is_not_blamed_for_the_stale_bytes_in_a_result_that_nothing_writes(sandbox):
    class Lucky(Prober):
        """Stale bytes cannot be had on demand. Here they are the right ones whenever a step is left out."""

        def test(self, model, config, probe=None, **options):
            if probe and probe.skipped and not config[GUARD]:
                return Outcome(Verdict.PASS)
            return super().test(model, config, probe or Probe(), **options)

    crash = crashfile.loads((CASES.parents[1] / "corpus" / "04306f91c0" / "minimal.pt").read_bytes())
    problem = Problem(Lucky(sandbox), crash.model, crash.config, sandbox.test(crash.model, crash.config))
    assert (problem.outcome.verdict, blame(problem).component) == (Verdict.WRONG_RESULT, "operator")
