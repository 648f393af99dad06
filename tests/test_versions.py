"""The order of builds."""

import itertools

import pytest

from mutfuzz.support.versions import version_of


def test_a_prerelease_comes_before_its_release():
    builds = ["0.9", "0.27.0", "0.27.0.post1", "0.28.dev5+g1a2b3c", "0.28.dev12", "0.28.0rc1", "0.28.0", "0.28.1"]
    assert all(version_of(older) < version_of(newer) for older, newer in itertools.pairwise(builds))


@pytest.mark.parametrize("build", ["0.28", "0.28.0+0badcafe", "0.28.0+cpu.12345678", "0.28.0-nightly"])
def test_builds_of_one_version_are_equally_old(build):
    assert version_of(build) == version_of("0.28.0")


@pytest.mark.parametrize("build", ["", "not installed", "+0badcafe"])
def test_a_build_without_a_version_is_the_oldest(build):
    assert version_of(build) < version_of("0.0.1")
