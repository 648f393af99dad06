"""How a campaign divides its time among targets."""

from collections import Counter
from collections.abc import Mapping

from mutfuzz.backends import registry
from mutfuzz.backends.choice import Choice
from mutfuzz.campaign.search import kind_for
from mutfuzz.model.verdict import Device

_MOST_OFF_HOST = 0.6  # for all other targets than the host together
_MOST_WITH_ONNX_ALONE = 0.08  # such a campaign is about the importer, which is the same for every target


def target_shares(choice: Choice, devices: Mapping[str, Device], has_only_onnx: bool) -> dict[str, float]:
    """The share of the time for each kind of test that `kind_for` gives, with `devices` as a worker found them."""
    if named := choice.targets:
        return {kind: count / len(named) for kind, count in Counter(map(kind_for, named)).items()}
    targets = (target for name in choice.backends for target in registry.named(name).device_targets)
    wanted = {target.name: target.shares.get(devices[target.name], 0.0) for target in targets if target.name in devices}
    return with_the_host({name: share for name, share in wanted.items() if share}, has_only_onnx)


def with_the_host(wanted: Mapping[str, float], has_only_onnx: bool) -> dict[str, float]:
    """The host gets what the other targets leave, and they may not take too much."""
    total, most = sum(wanted.values()), _MOST_WITH_ONNX_ALONE if has_only_onnx else _MOST_OFF_HOST
    shares = {name: share if total <= most else most * (share / total) for name, share in wanted.items()}
    return {**shares, "window": 1 - sum(shares.values())}
