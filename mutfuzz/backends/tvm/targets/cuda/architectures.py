"""Which GPUs run which device code. A bundle carries a copy of this file."""

import re

DEFAULT = "sm_90"


def runs_on(built: str, present: str) -> bool:
    """A cubin runs on later minor versions of its architecture, unless a suffix as in `sm_90a` ties it to one."""
    wanted, actual = (int(re.sub(r"\D", "", name)) for name in (built, present))
    return wanted == actual if built.endswith("a") else wanted // 10 == actual // 10 and wanted <= actual
