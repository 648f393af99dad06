"""What a campaign says about itself: its reach, what is left, and what is new."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from mutfuzz.campaign.outlook import Outlook
from mutfuzz.corpus.status import reopening
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.verdict import Verdict
from tests.helpers import entry


@pytest.mark.slow
def test_reach_names_what_no_test_has_reached(cli):
    flags = "--model resnet18 --route fx --opt 2 --target cpu --op Conv2d --jobs 1 --seed 1 --tests 4".split()
    reach = cli("fuzz", "--json", *flags).json["reach"]
    assert reach == cli("status", "--json").json["reach"]
    assert list(reach) == ["converters", "legalizers", "passes", "rules", "primitives", "targets"]
    assert all(each["reached"] + len(each["missed"]) == each["total"] for each in reach.values())
    for kind, reached, missed in [
        ("converters", "fx/nn.Conv2d", "onnx/Conv"),
        ("legalizers", "relax.nn.conv2d", "relax.ccl.allreduce"),
        ("passes", "FuseOps", "Gradient"),
        ("targets", "cpu", "cuda"),
    ]:
        assert reach[kind]["reached"] > 0
        assert (reached in reach[kind]["missed"], missed in reach[kind]["missed"]) == (False, True)
    assert "dlight.GEMV" in cli("status").out


def test_the_estimate_is_near_what_is_left_of_equally_likely_causes():
    rng = random.Random(0)
    sightings = Counter(rng.randrange(300) for _ in range(300))
    later = {rng.randrange(300) for _ in range(300)} - sightings.keys()
    outlook = Outlook.of(list(sightings.values()))
    assert outlook.left == pytest.approx(300 - len(sightings), rel=0.3)
    assert outlook.if_doubled == pytest.approx(len(later), rel=0.3)
    assert f"roughly {outlook.left} or more" in outlook.words


def test_the_estimate_says_when_it_is_too_early_and_when_nothing_is_left():
    assert Outlook.of([1, 1, 1]).left is None
    assert "run dry" in Outlook.of([5] * 20 + [1]).words


@pytest.fixture
def dated(cli):
    now, corpus = datetime.now(UTC), Corpus("corpus")
    for letter, hours in (("a", 1), ("b", 30), ("c", 400)):
        corpus.add(entry(id=letter * 10, found=(now - timedelta(hours=hours)).isoformat(timespec="seconds")))
    return now


def test_list_since_takes_a_duration_or_a_date(cli, dated):
    def listed(since):
        return "".join(sorted(finding["id"][0] for finding in cli("list", "--json", "--since", since).json))

    assert [listed(since) for since in ("10m", "2h", "2 days", "1w", "30d")] == ["", "a", "ab", "ab", "abc"]
    assert listed((dated - timedelta(days=5)).date().isoformat()) == "ab"
    assert listed((dated - timedelta(hours=2)).strftime("%Y-%m-%dT%H:%MZ")) == "a"


@pytest.mark.parametrize("since", ["7", "", "yesterday", "03/04/2026", "2026-13-01", "9999999999d"])
def test_list_since_refuses_what_it_cannot_be_sure_of(cli, dated, since):
    run = cli("list", "--since", since)
    assert (run.status, "--since: cannot read" in run.err) == (2, True)


def test_a_finding_that_has_come_back_is_new_again(cli, dated):
    corpus = Corpus("corpus")
    corpus.update("c" * 10, **reopening(corpus.get("c" * 10), "0.27.0", Verdict.CRASH))
    assert [finding["id"] for finding in cli("list", "--json", "--since", "10m").json] == ["c" * 10]
