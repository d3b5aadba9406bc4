import subprocess
import sys

import pytest

HEAVY = {"aiohttp", "fastapi", "google", "grpc", "httpx2", "mcp", "msgspec", "opentelemetry", "rich", "sqlalchemy"}
HELP_THEN_MODULES = """
import sys
from tracebell.cli.main import app
app([*sys.argv[1:], "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize("command", ["", "incidents", "traces show", "send"])
def test_help_imports_nothing_heavy(command):
    done = subprocess.run([sys.executable, "-c", HELP_THEN_MODULES, *command.split()], capture_output=True, text=True)
    assert (done.returncode, "Usage" in done.stdout) == (0, True)
    assert not HEAVY & set(done.stderr.split())
