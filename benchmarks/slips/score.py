"""How well ids and sources agree with the slips that the failures are known to come from."""

from collections import defaultdict
from dataclasses import dataclass

from mutfuzz.model.evidence import Evidence
from mutfuzz.triage.identify.rules import signature


@dataclass(frozen=True)
class Score:
    failures: int
    signatures: dict[str, set[tuple[str, ...]]]  # of each slip
    shared: dict[tuple[str, ...], set[str]]  # the signatures that hold several slips
    right_sources: int  # failures whose `source` is the slip's function
    right_lines: int  # failures whose three likeliest lines hold the slip's

    @property
    def ids_per_slip(self) -> float:
        return sum(map(len, self.signatures.values())) / len(self.signatures)


def score(records: list[dict]) -> Score:
    """The ids are made anew from the evidence, so changed rules are scored without running a test."""
    of_slips = [record for record in records if record["slip"]]
    signatures, holders = defaultdict(set), defaultdict(set)
    for record in of_slips:
        parts = tuple(signature(Evidence.model_validate(record["evidence"])))
        signatures[record["slip"]].add(parts)
        holders[parts].add(record["slip"])
    shared = {parts: slips for parts, slips in holders.items() if len(slips) > 1}
    sources, lines = sum(map(_has_right_source, of_slips)), sum(map(_has_right_line, of_slips))
    return Score(len(of_slips), dict(signatures), shared, sources, lines)


def _has_right_line(record: dict) -> bool:
    return any(record["slip"].startswith(f"{line}:") for line in record.get("lines", ()))


def _has_right_source(record: dict) -> bool:
    source = record["source"]
    is_right_file = bool(source) and record["slip"].startswith(f"{source['file']}:")
    return is_right_file and source["function"] in (record["function"], record["function"].partition(".")[2])
