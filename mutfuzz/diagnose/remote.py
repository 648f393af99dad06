"""The sandbox's part of `check`, named without importing it. `runner.remote` says why."""

from typing import TYPE_CHECKING

from mutfuzz.runner.remote import Unimported

if TYPE_CHECKING:
    from mutfuzz.diagnose import jobs as jobs
else:
    jobs = Unimported("mutfuzz.diagnose.jobs")
