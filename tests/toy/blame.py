from mutfuzz.model.evidence import Blame, Spot
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Component
from tests.toy import machine


def examine(exported, config, witness):
    imported = machine.build(exported.graph, ["importer"])
    if not witness.is_right(tensors_in(imported(*exported.inputs))):
        return Blame(stage="importer", component=Component.IMPORTER, reason="the imported graph is wrong")
    return None


def spot(exported, config, blame, outcome):
    *_, last, _ = exported.graph.graph.nodes
    return Spot(operator=machine.name_of(exported.graph, last)) if blame.component != Component.IMPORTER else None
