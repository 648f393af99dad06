import contextlib
import io
import json
import sys

import pytest
import torch
from hypothesis import settings

from mutfuzz import api
from mutfuzz.cli.main import main
from mutfuzz.model.config import ROUTES
from mutfuzz.runner.sandbox import Limits, Sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(ROUTES[:3], Limits(seconds=60)) as shared:
        yield shared


@pytest.fixture
def warm(sandbox, monkeypatch):
    """`check` and `minimize` use the session's real TVM process instead of starting their own."""
    sandbox.refresh()
    monkeypatch.setattr(api, "Sandbox", lambda *args, **kwargs: contextlib.nullcontext(sandbox))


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
