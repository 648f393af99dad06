"""A finding's script as a regression test for the fix."""

import ast
import re

from mutfuzz.model.finding import Finding

_SKIP = r"sys\.exit\(\d+\)", "pytest.skip('this machine cannot run the target')"


def _name(finding: Finding, words: list[str]) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", " ".join([*words, finding.id]).lower()))


def _body(finding: Finding, lines: list[str]) -> str:
    kept = [line for line in lines if not line.startswith(("print(", "torch.set_grad_enabled"))]
    return re.sub(*_SKIP, "\n".join(f"    {line}" if line else "" for line in [repr(finding.title), *kept]))


def as_pytest(finding: Finding, script: str) -> str:
    imports, _, rest = re.sub(r"\n\n\n", "\n\n", script).partition("\n\n")
    while rest.startswith(("import ", "from ")):
        more, _, rest = rest.partition("\n\n")
        imports += f"\n\n{more}"
    body = _body(finding, rest.splitlines())
    imports = f"import pytest\n{imports}" if "pytest." in body else imports
    decorator = "@torch.no_grad()\n" if "import torch\n" in script else ""
    return f"{imports}\n\n\n{decorator}def test_{_name(finding, finding.ops[:2])}():\n{body}\n"


def as_tvms_test(finding: Finding, script: str) -> str:
    """As the tests in TVM's repository are laid out: the module inside its test, and `tvm.testing.main()` last."""
    statements, lines = ast.parse(script).body, script.splitlines()
    end = max(each.end_lineno or 0 for each in statements if isinstance(each, ast.Import | ast.ImportFrom))
    body = _body(finding, re.sub(r"\n{3,}", "\n\n", "\n".join(lines[end:])).strip().splitlines())
    body = body.replace("np.testing.assert_allclose", "tvm.testing.assert_allclose")
    imports = "\n".join(line for line in lines[:end] if line != "import sys" or "sys." in body).strip()
    of_testing = [*(["import pytest"] if "pytest." in body else []), "import tvm", "import tvm.testing"]
    imports = re.sub(r"(?m)^import tvm$", "\n".join(of_testing), imports)
    test = f"def test_{_name(finding, [finding.culprit or finding.stage])}():\n{body}"
    return f'{imports}\n\n\n{test}\n\n\nif __name__ == "__main__":\n    tvm.testing.main()\n'
