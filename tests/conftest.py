"""Shared fixtures. They import PyTorch late, so that the process that only hands tests to workers starts at once."""

import contextlib
import io
import json
import sys

import pytest
from hypothesis import settings

from mutfuzz.cli.main import main
from mutfuzz.model.config import ROUTES

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collectstart():
    import torch

    torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep every test that uses the shared TVM process, or that needs a real defect, out of `make test-fast`."""
    from tests.helpers import real_defect

    for item in items:
        if "sandbox" in item.fixturenames or real_defect.mark in item.iter_markers():
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def sandbox():
    from mutfuzz.runner.sandbox import Limits, Sandbox

    with Sandbox(ROUTES[:3], Limits(seconds=60)) as shared:
        yield shared


@pytest.fixture
def warm(sandbox, monkeypatch):
    """`check` and `minimize` use the session's real TVM process instead of starting their own."""
    sandbox.refresh()
    monkeypatch.setattr("mutfuzz.api.Sandbox", lambda *args, **kwargs: contextlib.nullcontext(sandbox))


@pytest.fixture
def cli(monkeypatch, tmp_path):
    """Runs the program in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    class Run:
        def __init__(self, *arguments):
            monkeypatch.setattr(sys, "argv", ["mutfuzz", *map(str, arguments)])
            out, err = io.StringIO(), io.StringIO()
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as stop:
                main()
            self.status, self.out, self.err = stop.value.code, out.getvalue(), err.getvalue()

        @property
        def json(self):
            return json.loads(self.out)

    return Run
