"""What a program written against mutfuzz can see of it. `fixtures/v1/interface.json` holds it for the first release."""

import inspect
import json
from pathlib import Path

import typer

import mutfuzz
from mutfuzz.cli.main import _app

CASE = Path(__file__).parent / "cases" / "avgpool_divisor_override.py"
COMMANDS = {
    "check": [CASE, "--route", "export", "--opt", 0, "--layers", "--save", "crash.pt"],
    "minimize": ["crash.pt", "--corpus", "found"],
    "list": ["--corpus", "found"],
    "show": ["42c7579b29", "--corpus", "found"],
    "replay": ["--corpus", "found"],
    "export": ["42c7579b29", "--corpus", "found"],
    "fuzz": ["--corpus", "fuzzed", "--tests", 2, "--jobs", 1, "--seed", 1, "--model", "resnet18", "--route", "export"],
    "status": [],
}
_COUNTS = ("verdicts", "cpu_seconds_by_activity", "unsupported", "hits", "new", "environment")  # their keys are data


def flags(command=None, path="mutfuzz"):
    command = command or typer.main.get_command(_app())
    own = [f"{path} {flag}" for option in command.params for flag in option.opts + option.secondary_opts]
    inner = [flags(sub, f"{path} {name}") for name, sub in getattr(command, "commands", {}).items()]
    return [path, *(flag for flag in own if " -" in flag), *(flag for found in inner for flag in found)]


def names():
    found = [f"Verdict.{verdict.name}={verdict.value}" for verdict in mutfuzz.Verdict]
    for name in mutfuzz.__all__:
        item = getattr(mutfuzz, name)
        fields = [*getattr(item, "model_fields", ()), *getattr(item, "model_computed_fields", ())]
        members = inspect.signature(item).parameters if inspect.isfunction(item) else fields
        found += [name, *(f"{name}.{member}" for member in members)]
    return found


def _keys(value, path):
    if isinstance(value, list):
        return {path}.union(*(_keys(item, path) for item in value))
    if not isinstance(value, dict) or path.rpartition(".")[2] in _COUNTS:
        return {path}
    return {path}.union(*(_keys(item, f"{path}.{key}") for key, item in value.items()))


def json_keys(run):
    """`run` takes a command line and gives what it prints."""
    return sorted(key for name, rest in COMMANDS.items() for key in _keys(json.loads(run(name, *rest, "--json")), name))
