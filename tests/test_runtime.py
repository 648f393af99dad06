"""What is below the graph: stock pipelines, lowering options, later calls, guarded memory and documented domains."""

import random

import pytest
import torch
import tvm
import tvm_ffi
from torch import nn
from tvm import relax, te

from mutfuzz.backends import choice
from mutfuzz.backends.base import Witness
from mutfuzz.backends.choice import Choice
from mutfuzz.backends.monitor import Monitor, Probe, Step
from mutfuzz.backends.script import script
from mutfuzz.backends.tvm import blame, compiler, guards, lowering, settings, space
from mutfuzz.campaign.search import Search
from mutfuzz.dialects.any import subject_of
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.model.config import Config
from mutfuzz.model.edit import cast
from mutfuzz.model.verdict import LATER, RUNTIME, Outcome, Symptom, Verdict
from mutfuzz.oracle.judge import judge
from mutfuzz.routes.exporters import export
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.trial import Trial
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.triage.reduce import below, order, tensors
from mutfuzz.triage.reduce.problem import Prober, Problem, complexity
from tests.helpers import graph, real_defect, reduce

QUICK = choice.quick(Config("onnx"))
IN_PLACE = choice.quick(Config("fx", passes=("DataflowUseInplaceCalls",)))


def small():
    return graph(nn.Conv2d(4, 4, 3, padding=1), nn.ReLU())


def steps_of(sandbox, config):
    events = []
    assert sandbox.test(small(), config, Probe(trace=True), progress=events.append).verdict == Verdict.PASS
    return [event.name for event in events if isinstance(event, Step)]


def test_a_pass_outside_its_domain_is_no_finding(sandbox):
    wide = cast(graph(nn.Linear(7, 3)), torch.float64)
    outcome = sandbox.test(wide, QUICK.but(passes=("ToMixedPrecision",)))
    assert outcome.verdict == Verdict.UNSUPPORTED
    assert "meant for float32" in outcome.message
    training = graph(lambda x: nn.functional.batch_norm(x, torch.zeros(4), torch.ones(4), training=True))
    config = choice.quick(Config("export", decompose=False, passes=("DecomposeOpsForInference",)))
    assert not sandbox.test(training, config).verdict.is_finding


def test_stock_runs_nothing_ahead_of_the_pipeline(sandbox):
    assert steps_of(sandbox, Config("onnx", 2))[1] == "CanonicalizeBindings"
    stock = steps_of(sandbox, Config("onnx", 2, stock=True, target="native"))
    assert stock[1] == "DispatchSampling"
    assert {"FuseOps", "LLVM's optimizer", "LLVM's code for this processor"} <= set(stock)


def test_campaigns_draw_what_users_run_and_every_other_setting():
    search, rng = Search(Choice(), ["resnet18"]), random.Random(0)
    configs = [config for _ in range(1000) for config in search.plan(rng, "window", 3).configs]
    assert {"schedule", "lowering", "guard", "reload", "stock"} <= {name for c in configs for name, _ in c.options}
    for config in (config for config in configs if config[settings.STOCK]):
        assert (space.passes(config), config.target, config) == ((), "native", choice.as_users_do(config))


def test_code_for_another_architecture_is_only_compiled(sandbox):
    target = '{"kind": "llvm", "mtriple": "riscv64-linux-gnu"}'
    assert sandbox.test(small(), QUICK.but(target=target)).verdict == Verdict.NOT_RUN


def test_lowering_options_reach_the_passes_and_the_script(sandbox):
    assert "tirx.StorageRewrite" in steps_of(sandbox, QUICK)
    assert "tirx.StorageRewrite" not in steps_of(sandbox, QUICK.but(lowering=tuple(settings.LOWERINGS)))
    with pytest.raises(MutfuzzError, match="did you mean 'unroll'"):
        Choice.of(lowering="unrol")


@pytest.mark.parametrize(
    "options",
    [
        {"lowering": ("unroll", "prove", "booleans"), "target": "native", "stock": True, "opt": 2},
        {"guard": True, "reload": True},
        {"dynamic": True},
    ],
)
@pytest.mark.parametrize("symptom", [Symptom.EARLIER, Symptom.RAISED])
def test_scripts_pass_where_nothing_is_wrong(sandbox, options, symptom):
    config = QUICK.but(**options)
    assert sandbox.test(small(), config).verdict == Verdict.PASS
    source = script(small(), config, Outcome(Verdict.CRASH, LATER, symptom), (0,), 60, 1 << 32)
    printed, raised = sandbox.call(jobs.script, source)
    sandbox.refresh()
    assert raised is None
    assert "actual:" in printed


@real_defect
def test_needless_options_are_reduced_away(sandbox):
    config = choice.quick(Config(lowering=("unroll",), guard=True, reload=True, schedule="random:1", target="native"))
    (finding,), _ = reduce(sandbox, graph(nn.AvgPool2d(2, divisor_override=3)), config)
    assert ("42c7579b29" in finding.aliases, finding.config) == (True, Config())


def run_script(model, config, outcome):
    """In this process, where faults can be injected; what the script sets for good is put back."""
    allocate = tvm.get_global_func(guards.ALLOCATOR)
    try:
        with torch.no_grad():
            exec(script(model, config, outcome, (0,), 60, 1 << 32), {"__name__": "__main__"})
    finally:
        tvm.register_global_func(guards.ALLOCATOR, allocate, override=True)


def with_kernel(body, monkeypatch):
    """Tests `-x` on four values, with `body` in the place of its kernel."""
    builder = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType((4,), "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(builder.emit_te(lambda a: te.extern((4,), [a], body, dtype="float32"), x))
    monkeypatch.setattr(compiler, "imported", lambda *_: builder.get().clone())
    monkeypatch.setattr("tvm.relax.frontend.onnx.from_onnx", compiler.imported)
    trial = Trial(subject_of(graph(torch.neg, shape=(4,))))
    return lambda config: trial.test(config, Monitor())


def negation(written):
    def body(inputs, outputs):
        stores = [tvm.tirx.BufferStore(outputs[0], -inputs[0][i % 4], [i]) for i in written]
        return tvm.tirx.SeqStmt(stores)

    return body


def test_guards_see_a_write_past_the_end(monkeypatch):
    guarded = QUICK.but(guard=True)
    assert with_kernel(negation(range(4)), monkeypatch)(guarded).verdict == Verdict.PASS
    outcome = with_kernel(negation(range(5)), monkeypatch)(guarded)
    assert outcome.symptom == Symptom.OVERRUN
    with pytest.raises(AssertionError, match="outside its tensors"):
        run_script(graph(torch.neg, shape=(4,)), guarded, outcome)


def test_an_element_that_no_kernel_writes_is_nan(monkeypatch):
    assert with_kernel(negation(range(3)), monkeypatch)(QUICK.but(guard=True)).metrics["nan_disagreements"] == 1


def test_a_model_may_write_to_its_input(sandbox):
    for route in ("fx", "export", "onnx"):
        assert sandbox.test(graph(nn.ReLU(inplace=True)), IN_PLACE.but(route=route)).verdict == Verdict.PASS


def test_a_changed_input_is_seen_and_shown(monkeypatch):
    def body(inputs, outputs):
        return tvm.tirx.SeqStmt(
            [negation(range(4))(inputs, outputs), tvm.tirx.BufferStore(inputs[0], outputs[0][0], [0])]
        )

    outcome = with_kernel(body, monkeypatch)(QUICK)
    assert outcome.symptom == Symptom.INPUT
    with pytest.raises(AssertionError, match="an input has changed"):
        run_script(graph(torch.neg, shape=(4,)), QUICK, outcome)


def test_a_size_that_an_importer_pins_fails_in_a_later_call(monkeypatch):
    config = QUICK.but(dynamic=True, asserts=True)
    outcome = with_kernel(negation(range(4)), monkeypatch)(config)
    assert (outcome.verdict, outcome.stage) == (Verdict.CRASH, LATER)
    assert "with the sizes (5,)" in outcome.message
    with pytest.raises(Exception, match="match_cast"):
        run_script(graph(torch.neg, shape=(4,)), config, outcome)


@pytest.mark.parametrize("route", ["export", "onnx-dynamo"])
def test_a_size_that_an_exporter_pins_is_not_changed(sandbox, route):
    model = graph(lambda x: x * int(x.shape[2]), shape=(2, 3, 4))
    assert sandbox.test(model, QUICK.but(route=route, dynamic=True)).verdict == Verdict.PASS


@real_defect
def test_a_kernel_fault_is_reduced_as_the_error_that_users_get(sandbox):
    model, config = graph(lambda x: x[x > 0], shape=(2, 3)), QUICK.but(target="cuda", device="emulated")
    problem = Problem(Prober(sandbox), model, config, sandbox.test(model, config))
    assert "KernelFault" in problem.identity.message
    below.checked_arguments(problem)
    assert "device_type" in problem.identity.message


class ViewOfAWeight(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.arange(8.0))

    def forward(self, x):
        return self.w.view(2, 4) + x


@real_defect
def test_an_overwritten_weight_goes_the_whole_way(sandbox):
    (finding,), _ = reduce(sandbox, capture(ViewOfAWeight(), (torch.randn(2, 4),)), IN_PLACE)
    assert finding.symptom in (Symptom.EARLIER, Symptom.STATE)
    assert finding.signature == ["tvm", "DataflowUseInplaceCalls", "overwrites a constant"]


def test_an_ill_formed_module_is_a_failure_of_its_pass(monkeypatch):
    @tvm.transform.module_pass(opt_level=0)
    def share_parameters(mod, _):
        mod = mod.clone()
        mod["twin"] = mod["main"].without_attr("global_symbol")
        return mod

    monkeypatch.setattr(relax.transform, "Normalize", lambda: share_parameters)
    config = QUICK.but(passes=("Normalize", "DeadCodeElimination"))
    outcome = Trial(subject_of(small())).test(config, Monitor())
    assert (outcome.verdict, outcome.stage) == (Verdict.CRASH, "Normalize")
    with pytest.raises(Exception, match=outcome.message.split()[2]):
        run_script(small(), config, outcome)


def test_unoptimized_code_vouches_for_a_graph_that_nothing_else_runs(monkeypatch):
    trial, config = Trial(subject_of(small())), QUICK.but(opt=2)
    monkeypatch.setattr(type(export(trial.subject, config)), "runners", lambda _: [])
    wrong = [y + 1 for y in trial.reference.outputs]
    assert trial.compare(trial.reference, wrong, config, Monitor()).verdict == Verdict.WRONG_RESULT
    assert trial.compare(trial.reference, wrong, QUICK, Monitor()).verdict == Verdict.INCONCLUSIVE


@pytest.mark.parametrize("layer", [nn.Conv2d(4, 2, 3, padding=1), nn.Softmax(-1), nn.GELU(), lambda x: x.argmax(1)])
def test_kernels_that_are_right_as_written_leave_the_blame_to_code_generation(layer):
    trial = Trial(subject_of(graph(layer)))
    exported, reference = trial.export(QUICK, Monitor()), trial.reference
    witness = Witness(reference.outputs, [], lambda outputs: judge(reference, outputs).verdict == Verdict.PASS)
    assert blame.examine(exported, QUICK, witness).component == "codegen"


def test_a_wrong_intrinsic_is_blamed_on_lowering_and_a_wrong_kernel_is_not(monkeypatch):
    trial = Trial(subject_of(graph(torch.neg, shape=(4,))))
    reference = trial.reference
    witness = Witness(reference.outputs, [], lambda outputs: judge(reference, outputs).verdict == Verdict.PASS)

    def examined():
        mod = compiler.imported(trial.export(QUICK, Monitor()), QUICK)
        return lowering.examine(mod, list(reference.inputs), QUICK, witness, None)

    @tvm.transform.module_pass(opt_level=0)
    def without_the_sign(mod, _):
        for name, kernel in list(mod.functions_items()):
            if isinstance(kernel, tvm.tirx.PrimFunc):
                mod[name] = kernel.with_body(tvm_ffi.structural_map(kernel.body, (tvm.tirx.Mul, lambda node: node.a)))
        return mod

    monkeypatch.setattr(tvm.tirx.transform, "LowerIntrin", lambda: without_the_sign)
    assert examined().component == "lowering"
    legalize = relax.transform.LegalizeOps()
    monkeypatch.setattr(relax.transform, "LegalizeOps", lambda: tvm.transform.Sequential([legalize, without_the_sign]))
    assert examined() is None


@real_defect
def test_a_failure_of_the_first_call_is_not_reduced_to_one_of_a_later_call(sandbox):
    """The importer drops the stride, which shows from a length of 4 on."""
    weight, config = torch.ones(3, 3, 3, 3), QUICK.but(route="fx", dynamic=True)
    model = graph(lambda x: nn.functional.conv2d(x, weight, stride=2), shape=(3, 3, 3, 3))
    problem = Problem(Prober(sandbox), model, config, sandbox.test(model, config))
    assert problem.outcome.stage == LATER
    below.first_call(problem)
    tensors.all_sizes(problem)
    assert (problem.outcome.verdict, problem.outcome.stage) == (Verdict.WRONG_RESULT, RUNTIME)


def test_no_reduction_of_a_round_can_adopt_a_case_that_is_not_simpler():
    """So the rounds cannot go in a circle. Here every candidate fails, and so each reduction takes what it can."""

    class AlwaysFails:
        report = staticmethod(lambda _: None)

        def test(self, *_, **__):
            return outcome

    outcome = Outcome(Verdict.WRONG_RESULT, RUNTIME, Symptom.VALUES, excess=100, metrics={"max_abs": 1, "rmse": 1})
    model = graph(nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(inplace=True), lambda x: x.sum(-1, keepdim=True))
    changed = 0
    for reduction in order.ROUND:
        problem = Problem(AlwaysFails(), model, IN_PLACE.but(route="torchscript", opt=2), outcome)
        before = problem.model, problem.config
        reduction(problem)
        if (problem.model, problem.config) != before:
            changed += 1
            assert complexity(problem.model, problem.config) < complexity(*before), reduction.__name__
    assert changed >= 8
