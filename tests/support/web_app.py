"""Running `spamlr web` for a test."""

import subprocess
from contextlib import contextmanager

from helpers import SPAMLR


@contextmanager
def run_web_app(program=SPAMLR):
    """Yield the address that the app prints."""
    command = [program, "web", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
