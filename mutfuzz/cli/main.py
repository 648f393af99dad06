"""The `mutfuzz` program."""

import logging
import sys
import traceback
import warnings
from typing import Annotated, Any

import typer

from mutfuzz.backends.versions import version
from mutfuzz.cli import campaigns, exports, findings, models, replays
from mutfuzz.cli.options import Command, Verbose, with_shared_flags
from mutfuzz.cli.output import outlive_readers, say
from mutfuzz.support import log
from mutfuzz.support.errors import MutfuzzError


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mutfuzz {version('mutfuzz')}")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    verbose: Verbose = False,
) -> None:
    """Finds, minimizes and reports defects in Apache TVM by mutating real networks."""
    if verbose:
        log.turn_on()


def _group(commands: dict[str, Command], **settings: Any) -> typer.Typer:
    group = typer.Typer(no_args_is_help=True, **settings)
    for name, command in commands.items():
        group.command(name)(with_shared_flags(command))
    return group


def _app() -> typer.Typer:
    """Made late, since the flags depend on the backends that the environment names."""
    commands: dict[str, Command] = {
        "fuzz": campaigns.fuzz,
        "check": models.check,
        "minimize": models.minimize,
        "list": findings.list_findings,
        "show": findings.show,
        "mark": findings.mark,
        "merge": findings.merge,
        "replay": replays.replay,
        "upgrade": replays.upgrade,
        "export": exports.export,
        "status": campaigns.status,
        "report": campaigns.report,
        "doctor": models.doctor,
    }
    app = _group(commands, callback=_root, add_completion=False, pretty_exceptions_enable=False)
    bundle: dict[str, Command] = {"create": campaigns.bundle_create, "judge": campaigns.bundle_judge}
    app.add_typer(_group(bundle, help="Compile here, run on a GPU machine elsewhere, judge here."), name="bundle")
    return app


def main() -> None:
    warnings.simplefilter("ignore")  # PyTorch warns about the exporters that are being tested on purpose
    outlive_readers()
    try:
        _app()(prog_name="mutfuzz")
    except (MutfuzzError, OSError) as error:
        logging.getLogger(__name__).debug("the error's origin", exc_info=True)
        say(f"mutfuzz: {error}")
        sys.exit(2)
    except Exception:  # noqa: BLE001 (Python's own status, 1, would read as a finding)
        traceback.print_exc()
        sys.exit(2)
