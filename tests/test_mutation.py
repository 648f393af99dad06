import random
import re

import pytest
import torch
from PIL import Image

from mutfuzz.backends.choice import quick
from mutfuzz.dialects.any import evaluate, subject_of
from mutfuzz.dialects.torch.execute import apply, build
from mutfuzz.model.config import Config
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.values import snapshot, tensors_in
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.mutate.recipe import MUTATIONS, Recipe, RecipeStep, SeedSpec, builtin_seeds, seed_spec
from mutfuzz.mutate.seeds import build_seed
from mutfuzz.mutate.torch_draft import TorchDraft
from mutfuzz.oracle.reference import Reference
from tests.helpers import graph

SPECS = {name: seed_spec(name) for name in builtin_seeds()}
SMALL = {name: SPECS[name] for name in ("mobilenet_v3_small", "resnet18")}


@pytest.fixture(scope="module")
def mutator():
    return Mutator(SMALL)


@pytest.mark.parametrize("name", SPECS)
@pytest.mark.slow
def test_a_seeds_output_depends_on_its_input(name):
    model = Mutator(SPECS).seed(name).model
    inputs, subject = list(model.inputs.values()), subject_of(model)
    with torch.no_grad():
        y, other = (subject.run([x, *inputs[1:]])[0] for x in (inputs[0], inputs[0].flip(min(2, inputs[0].dim() - 1))))
    assert float((y - other).std()) > 0.01 * float(y.std()) > 1e-4


def test_no_mutation_splits_a_tensor_into_thousands_of_parts():
    model = graph(torch.relu, shape=(1, 1, 1, 8))
    draft = TorchDraft(model, evaluate(model), random.Random(0))
    (relu,) = model.outputs
    draft.after(relu)
    long = draft.call("Tensor.repeat", relu, 1, 1, 1, 500)
    assert len(draft.values[draft.call("Tensor.split", long, 16, 3)]) == 250
    with pytest.raises(ValueError, match="too many results"):
        draft.call("Tensor.split", long, 1, 3)


def test_an_unmutated_seed_passes(sandbox, mutator):
    assert sandbox.test(mutator.seed("resnet18").model, quick(Config("onnx", 2))).verdict == "pass"


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_each_mutation_changes_the_model_and_leaves_it_valid(mutator, mutation):
    changed = 0
    for number in range(12):
        before = mutator.make(Recipe("mobilenet_v3_small", number))
        after = mutator.make(Recipe("mobilenet_v3_small", number, steps=(RecipeStep(mutation, number),)))
        outputs = Reference(subject_of(after.model)).outputs
        assert all(output.double().isfinite().all() for output in outputs)
        changed += fingerprint(before.model, with_values=True) != fingerprint(after.model, with_values=True)
    assert changed >= 4


@pytest.mark.slow
def test_stacked_mutants_run_as_their_source_says(mutator):
    rng = random.Random(0)
    for number in range(60):
        steps = tuple(RecipeStep(rng.choice(list(MUTATIONS)), rng.getrandbits(20)) for _ in range(4))
        model = mutator.make(Recipe(rng.choice(list(SMALL)), number, steps=steps)).model
        values = snapshot({**model.inputs, **model.constants})
        for node in model.nodes:
            values[node.name] = apply(node, values)
        with torch.no_grad():
            outputs = tensors_in(build(model)(*snapshot(tuple(model.inputs.values()))))
        torch.testing.assert_close(outputs, [values[name] for name in model.outputs], equal_nan=True)


@pytest.mark.slow
def test_a_whole_mutant_is_repaired_and_reproducible(mutator):
    steps = tuple(RecipeStep(name, 7) for name in ("argument", "insert", "remove", "skip", "argument"))
    recipe = Recipe("mobilenet_v3_small", 0, True, steps)
    first, second = mutator.make(recipe), Mutator(SMALL).make(recipe)
    assert fingerprint(first.model, with_values=True) == fingerprint(second.model, with_values=True)
    assert first.history == second.history
    assert len(first.history) == 6
    assert re.fullmatch(r"[\w.]+: \w+ [\w ]+ \S.* -> \S.*", first.history[1])
    assert evaluate(first.model)[first.model.outputs[0]].shape == (1, 1000)


def test_a_seed_takes_its_input_from_a_folder_of_images(tmp_path):
    (tmp_path / "red").mkdir()
    Image.new("RGB", (80, 60), (255, 0, 0)).save(tmp_path / "red" / "one.png")
    (x,) = build_seed(SeedSpec(model="squeezenet1_1", shape=(1, 3, 64, 64), images=str(tmp_path))).inputs.values()
    assert x.shape == (1, 3, 64, 64)
    assert x[0, 0].min() > 0 > x[0, 1:].max()


def test_a_created_tensor_is_joined_to_the_signal(mutator):
    mutant = mutator.make(Recipe("resnet18", 0, steps=(RecipeStep("insert", 0, "arange"),)))
    (created,) = (node for node in mutant.model.nodes if node.op == "torch.arange")
    assert [len(node.operands) for node in mutant.model.nodes if created.name in node.operands] == [2]


def test_removing_an_operator_with_several_results_leaves_no_bare_pick():
    model = graph(lambda x: x.chunk(2, 1)[0])
    mutant = Mutator({}, {"own": model}).make(Recipe("own", 0, True, tuple(RecipeStep("remove", n) for n in range(5))))
    assert mutant.model.operators
