import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz.backends.monitor import Probe
from mutfuzz.backends.tvm import errors
from mutfuzz.campaign.ledger import knowledge_of
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.edit import cast
from mutfuzz.model.graph import PICK, Model, Node, Ref
from mutfuzz.model.verdict import Outcome, Symptom, Verdict
from mutfuzz.support.raised import Frame, Raised
from mutfuzz.triage.known.suspects import Lineup
from mutfuzz.triage.reduce.problem import Prober, same_failure
from tests.helpers import CASES, FIXTURES, Lambda, entry, graph, real_defect, reduce

X = torch.randn(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
AVG_POOL = entry().finding.id  # stored on another machine
STORED = knowledge_of(Corpus(FIXTURES / "v1" / "corpus").outlines())


def network(*middle):
    torch.manual_seed(0)
    head = [nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU()]
    return nn.Sequential(*head, *middle, nn.Conv2d(6, 4, 1), nn.Flatten()).eval()


@real_defect
@pytest.mark.parametrize("form", ["torchscript", "pt2", "pickle"])
def test_every_pytorch_format_gives_the_same_finding(form, cli, warm):
    model = network(nn.AvgPool2d(3, 2, 1, divisor_override=2))
    with open("model.bin", "wb") as file:  # the name says nothing about the format
        if form == "torchscript":
            torch.jit.save(torch.jit.trace(model, X), file)
        elif form == "pt2":
            torch.export.save(torch.export.export(model, (X,)), file)
        else:
            torch.save(model, file)
    before = Path("model.bin").read_bytes()
    run = cli("minimize", "model.bin", "--shape", "1,3,12,12", "--route", "export", "--opt", 2, "--json")
    (finding,) = run.json["findings"]
    assert (run.status, finding["nodes"], finding["opt"], finding["stage"]) == (0, 1, 0, "importer")
    assert AVG_POOL in finding["aliases"]
    assert re.search("(AvgPool2d|avg_pool2d)` gives wrong values when `divisor_override` is given", finding["title"])
    assert Path("model.bin").read_bytes() == before


@real_defect
def test_an_onnx_file_is_reduced_as_onnx_and_its_script_stands_alone(cli, warm):
    import onnx

    torch.onnx.export(network(nn.MaxPool2d(3, 3, 1)), (X,), "model.onnx", dynamo=False)
    proto = onnx.load("model.onnx")
    (pool,) = (node for node in proto.graph.node if node.op_type == "MaxPool")
    same = {"kernel_shape": [3, 3], "strides": [3, 3], "auto_pad": "SAME_LOWER"}
    pool.CopyFrom(onnx.helper.make_node("MaxPool", pool.input, pool.output, **same))
    onnx.save(proto, "model.onnx")
    (finding,) = cli("minimize", "model.onnx", "--json").json["findings"]
    assert (finding["ops"], finding["routes"]) == (["MaxPool"], ["onnx"])
    script = Path(finding["path"], "repro.py")
    assert "mutfuzz" not in script.read_text()
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "expected:" in done.stdout
    assert "'shape' do not match" in done.stderr


@real_defect
def test_independent_defects_all_come_out_and_those_of_one_operator_stay_apart(sandbox):
    model = graph(
        nn.Conv2d(4, 4, 1), nn.GroupNorm(2, 4, affine=False), nn.SELU(), lambda x: x + 1000, nn.GroupNorm(2, 4)
    )
    findings, _ = reduce(sandbox, model)
    assert sorted((f.ops, f.verdict, f.stage) for f in findings) == [
        (["GroupNorm"], "crash", "importer"),
        (["GroupNorm"], "wrong-result", "LegalizeOps"),
        (["SELU"], "wrong-result", "importer"),
    ]


@real_defect
def test_a_level_is_reduced_to_the_pass_at_fault(warm, tmp_path):
    (finding,) = mutfuzz.minimize(CASES / "layout_conv_layernorm.py", route="onnx", opt=4, corpus=tmp_path).findings
    assert (finding.opt, finding.passes, finding.stage, finding.nodes) == (0, ["ConvertLayout"], "ConvertLayout", 2)
    assert "LayerNorm" in finding.first_divergence
    assert len(Path(finding.path, "repro.py").read_text().splitlines()) <= 40


@real_defect
def test_the_reader_of_a_broken_value_does_not_split_the_finding(sandbox):
    def gate(x):
        a, b = x.chunk(2, 1)
        return a * b.sigmoid()

    (first,), _ = reduce(sandbox, graph(gate), Config("onnx"))
    (second,), _ = reduce(
        sandbox,
        graph(nn.Conv2d(4, 4, 1), lambda x: x.chunk(2, 2)[0].repeat(1, 2, 1, 1), shape=(2, 4, 6, 6)),
        Config("onnx"),
    )
    assert first.id == second.id


@real_defect
def test_the_source_of_an_overwritten_value_does_not_split_the_finding(sandbox):
    def overwrite(source):
        def model(x, relu):
            y = source(x)
            return relu(y) + y

        return reduce(sandbox, graph(Lambda(model, relu=nn.ReLU(inplace=True))), Config("fx"))[0][0].id

    assert overwrite(torch.tanh) == overwrite(lambda x: x.sort()[0])


@real_defect
def test_writes_in_place_are_told_apart_by_whose_memory_they_damage(sandbox):
    def overwrites(model, route, *before):
        config = Config(route, passes=(*before, "DataflowUseInplaceCalls"))
        return reduce(sandbox, model, config)[0][0].evidence.cause.spot.overwrites

    nodes = (
        Node("halves", "onnx.Split", (Ref("w"),), {"_outputs": 2}),
        Node("half", PICK, (Ref("halves"), 0)),
        Node("y", "onnx.Add", (Ref("x"), Ref("half"))),
    )
    split = Model({"x": torch.randn(2)}, nodes, ("y",), {"w": torch.randn(4)}, {"": 13}, dialect="onnx")
    tiled = graph(lambda x: torch.tile(x, (1,)).relu().neg(), shape=(4, 4))
    assert overwrites(tiled, "fx") == "what may become a view"
    assert overwrites(split, "onnx", "FoldConstant") == "an element of a tuple"


@real_defect
def test_a_script_has_plain_names_unless_the_failure_needs_the_models_own(sandbox):
    def found(node, x, config):
        entries = []
        reduce(
            sandbox, Model({node.operands[0]: x}, (node,), (node.name,), {}, {"": 13}, dialect="onnx"), config, entries
        )
        return entries[0].finding, entries[0].files["repro.py"].decode()

    finding, script = found(Node("/a/y", "onnx.Acosh", (Ref("/a/x"),)), torch.rand(3).half() + 2, Config("onnx"))
    assert "/a/" not in script + finding.title
    finding, script = found(Node("y", "onnx.Neg", (Ref("/a/x"),)), torch.rand(3), Config("onnx", target="cuda"))
    assert ("'/a/x'" in script, "'/a/x'" in finding.title, "error" in finding.message[30:]) == (True, True, True)


def half(layer, shape=(1, 4, 7, 7)):
    return cast(graph(layer, shape=shape), torch.float16)


@real_defect
@pytest.mark.parametrize(
    "cases",
    [
        lambda: [(graph(lambda x, f=f: f(x, x, alpha=3)), Config()) for f in (torch.add, torch.sub)],
        lambda: [(half(nn.Conv2d(4, 2, 1)), Config()), (half(nn.Conv1d(4, 2, 1), (1, 4, 7)), Config("fx"))],
        lambda: [(graph(torch.std), config) for config in (Config("fx"), Config(decompose=False))],
        lambda: [
            (graph(nn.Conv1d(4, 2, 3, padding="same"), shape=(1, 4, 7)), Config("fx")),
            (graph(nn.Conv2d(4, 2, 3, padding="same")), Config("fx")),
        ],
        lambda: [(graph(lambda x: x.chunk(3)[0], shape=(1, 3, 1, 3)), Config("fx", opt)) for opt in (0, 2)],
        lambda: [(graph(nn.Hardtanh(**bound)), Config("fx")) for bound in ({"min_val": 0.0}, {"max_val": 0.1})],
        lambda: [
            (replace(model, inputs={name: (x * 3).long() for name, x in model.inputs.items()}), Config())
            for model in (graph(lambda x: x >= 2.5), graph(lambda x: x % 0.7))
        ],
        lambda: [
            (graph(lambda x, order=order: x.permute(order)), Config(passes=("ConvertLayout",)))
            for order in ((-3, 0, 2, 3), (1, 0, 3, -2))
        ],
        lambda: [
            (cast(graph(f), torch.bfloat16), Config()) for f in (lambda x: x.sort()[0], lambda x: x.median(dim=3)[0])
        ],
        lambda: [
            (graph(lambda x: x.scatter(3, torch.zeros(1, 1, 1, 1, dtype=torch.int64), x)), Config(route))
            for route in ("export", "onnx")
        ],
        lambda: [
            (graph(f, shape=(1, 4, 7, 1)), Config(route, passes=("ConvertLayout",)))
            for route, f in (("export", lambda x: x.squeeze(-1)), ("fx", lambda x: x.unbind(-1)[0]))
        ],
    ],
    ids=[
        "one converter",
        "one type rule",
        "two ways in",
        "1-d and 2-d",
        "two levels",
        "one layer",
        "one scalar",
        "any layout",
        "one sort",
        "one operator's complaint",
        "one place in a pass",
    ],
)
def test_one_cause_has_one_id(sandbox, cases):
    (first,), (second,) = (reduce(sandbox, model, config)[0] for model, config in cases())
    assert first.id == second.id


@real_defect
def test_an_operator_without_inputs_is_blamed_for_its_own_error(sandbox):
    nodes = Node("eye", "torch.eye", (12,)), Node("y", "operator.mul", (Ref("x"), Ref("eye")))
    (finding,), _ = reduce(sandbox, Model({"x": X}, nodes, ("y",)), Config(decompose=False))
    assert finding.signature[1].endswith(":_eye")


def test_a_shallow_probe_does_not_stand_for_a_full_one(sandbox):
    prober, model = Prober(sandbox), graph(nn.ReLU())
    assert [prober.test(model, Config("fx"), Probe(shallow=shallow)).verdict for shallow in (True, True, False)] == [
        "not-run",
        "not-run",
        "pass",
    ]
    assert prober.tests == 2


@real_defect
def test_a_known_defect_is_not_reduced_again_and_hides_nothing(sandbox):
    findings, minimizer = reduce(
        sandbox, graph(nn.AvgPool2d(3, divisor_override=5), nn.Tanh()), knowledge=STORED.copy()
    )
    assert (findings, minimizer.hits, minimizer.prober.tests) == ([], {AVG_POOL}, 3)
    findings, _ = reduce(sandbox, graph(nn.AvgPool2d(3, divisor_override=5), nn.SELU()), knowledge=STORED.copy())
    assert [f.ops for f in findings] == [["SELU"]]


def test_masking_takes_away_only_the_argument_at_fault():
    model = graph(nn.AvgPool2d(3, ceil_mode=True, divisor_override=5))
    lineup = Lineup(model, Config("torchscript"), STORED.knowns)
    assert lineup.without(lineup.suspects).nodes[0].kwargs == {"kernel_size": 3, "ceil_mode": True}
    assert Lineup(model, Config("onnx"), STORED.knowns).suspects == []


def test_a_failure_may_not_slide_into_noise_or_another_error():
    def wrong(excess):
        return Outcome(Verdict.WRONG_RESULT, symptom=Symptom.VALUES, excess=excess)

    def crash(site, message):
        file, function = site.split(":")
        return errors.read(Raised("Error", message, (Frame(f"/legalize_ops/{file}", function),)))

    assert same_failure(wrong(1e5), wrong(100))
    assert not same_failure(wrong(1e5), wrong(1.5))
    assert same_failure(crash("a.py:f", "Error: size 3 of 'lv1'"), crash("a.py:f", "Error: size 12 of 'x'"))
    assert not same_failure(crash("a.py:f", "Error: size 3"), crash("a.py:g", "Error: size 3"))


@real_defect
def test_ctrl_c_keeps_the_best_so_far(warm, tmp_path):
    def interrupt(label, done, total):
        if "down to" in label and not interrupt.fired:
            interrupt.fired = True
            raise KeyboardInterrupt

    interrupt.fired = False
    result = mutfuzz.minimize((network(nn.SELU()), X), route="export", opt=0, corpus=tmp_path, progress=interrupt)
    (finding,) = Corpus(tmp_path).findings()
    assert (result.complete, finding.minimized, finding.ops) == (False, False, ["SELU"])


def test_no_time_means_no_test(warm, tmp_path):
    result = mutfuzz.minimize((network(nn.SELU()), X), time=0.001, corpus=tmp_path)
    assert (result.complete, result.findings) == (False, [])


def test_nothing_to_reduce_and_an_invalid_model(cli, warm):
    Path("fine.pt").write_bytes(crashfile.dumps(Crash(graph(nn.ReLU()), Config("onnx"))))
    run = cli("minimize", "fine.pt", "--json")
    assert (run.status, run.json["findings"]) == (1, [])
    assert cli("minimize", CASES / "dropout_left_active.py").status == 2


@real_defect
def test_a_stored_crash_fails_in_its_own_configuration(cli, warm):
    run = cli("check", FIXTURES / "v1" / "corpus" / AVG_POOL / "crash.pt", "--json")
    assert (run.status, [(r["route"], r["verdict"]) for r in run.json["results"]]) == (1, [("export", "wrong-result")])
