"""The command line, called in this process."""

from typer.main import get_command
from typer.testing import CliRunner

from treerules.cli.main import app

COMMANDS = get_command(app).commands


def run(*arguments):
    """What the command prints. Its errors are raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
