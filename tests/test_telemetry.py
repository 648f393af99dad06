import os
import subprocess
import sys
from pathlib import Path

import pytest

from mutfuzz.support import telemetry
from tests.helpers import CASES, MUTFUZZ

SHIPPED = sorted((Path(__file__).parents[1] / "corpus").glob("*/repro.py"))


def left_in_home(home, *command):
    env = {key: value for key, value in os.environ.items() if key not in (*telemetry.SWITCHES, "XDG_CACHE_HOME", "CI")}
    done = subprocess.run(command, env={**env, "HOME": str(home)}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [path for path in home.rglob("*") if path.is_file()]


def test_a_check_leaves_nothing_in_the_home_folder(tmp_path):
    assert (
        left_in_home(tmp_path, *MUTFUZZ, "check", CASES / "sqrt_of_negative.py", "--route", "onnx", "--opt", "0") == []
    )


@pytest.mark.parametrize("imports", ["import io\n\nimport onnx\nimport onnxruntime", "import onnx\nimport onnxruntime"])
def test_a_script_turns_it_off_by_itself(tmp_path, imports):
    script = telemetry.turned_off_in(f"{imports}\n\nassert onnxruntime.get_available_providers()\n")
    assert script.index("ORT_DISABLE_TELEMETRY") < script.index("import onnxruntime")
    assert telemetry.turned_off_in(script) == script
    assert left_in_home(tmp_path, sys.executable, "-c", script) == []


def test_every_shipped_script_does():
    scripts = [text for path in SHIPPED if "onnxruntime" in (text := path.read_text())]
    assert scripts
    assert all(text.index("ORT_DISABLE_TELEMETRY") < text.index("import onnxruntime") for text in scripts)
