"""Model-written mail, and functions that run the installed programs."""

import json
import os
import random
import re
import select
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from email.utils import formatdate
from pathlib import Path

import pytest

from spamlr.service.model_repository import ModelRepository
from spamlr.store.data_directory import DataDirectory

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "corpus"
WINDOWS = sys.platform == "win32"
SPAMLR, BOGOFILTER = (
    str(Path(sysconfig.get_path("scripts"), name + ".exe" * WINDOWS))
    for name in ("spamlr", "spamlr-bogofilter")
)
unix_only = pytest.mark.skipif(WINDOWS, reason="needs Unix")

_WORDS_BY_LABEL = {
    "spam": "viagra lottery winner claim prize million cheap pills urgent beneficiary casino "
    "bonus jackpot guaranteed loan discount replica bitcoin inheritance miracle",
    "ham": "school picnic meeting tomorrow minutes agenda garden homework lunch patch review "
    "holiday recipe choir library rehearsal grandma bicycle weekend notes",
}


def make_message(label, number=0, sender=None, extra_headers="", timestamp=None):
    """Return a plain-text message of class `label`, deterministic and distinct per `number`."""
    rng = random.Random(f"{label}{number}")
    words = rng.sample(_WORDS_BY_LABEL[label].split(), 12) + [
        f"w{rng.getrandbits(24):x}" for _ in range(8)
    ]
    sender = sender or f"{words[1]}{number}@{label}.example"
    return (
        f"{extra_headers}From: {sender}\nTo: me@home.example\nSubject: {words[0]} {label}{number}\n"
        f"Date: {formatdate(timestamp or 1_780_000_000 + 3600 * number)}\n"
        f"Message-ID: <{label}{number}@mail.example>\n\nYou should know: {' '.join(words)}\n"
    ).encode()


def make_messages(label, count, start=0):
    return [make_message(label, number) for number in range(start, start + count)]


def write_file(path, data):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return str(path)


def make_mbox(messages):
    separator = b"From a@b.example Sat Jan  2 10:00:00 2027\n"
    return b"".join(separator + message + b"\n" for message in messages)


def run_command(*arguments, stdin=b"", status=0, program=SPAMLR, **options):
    """Run `program`, and assert that it exits with `status`, unless that is None.

    Return the CompletedProcess, with its decoded streams as `out` and `err`.
    """
    result = subprocess.run(
        [program, *map(str, arguments)], input=stdin, capture_output=True, timeout=120, **options
    )
    texts = (stream.decode(errors="replace") for stream in (result.stdout, result.stderr))
    result.out, result.err = (text.replace(os.linesep, "\n") for text in texts)
    assert status in (None, result.returncode), result.err
    assert "Traceback" not in result.err
    return result


class Terminal:
    """A spamlr command on a pseudoterminal. `output` is its output without escape sequences."""

    def __init__(self, *arguments):
        self._termios = pytest.importorskip("termios")
        self._master_fd, slave_fd = os.openpty()
        command = [SPAMLR, *map(str, arguments)]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd)
        self.process, self.output = subprocess.Popen(command, **streams), ""
        os.close(slave_fd)

    def send_keys(self, keys):
        os.write(self._master_fd, keys)

    def wait_for_output(self, pattern):
        while not re.search(pattern, self.output):
            assert self._read_chunk(), self.output

    def press_key(self, heading, key):
        """Send `key` once any new screen with `heading` is drawn and canonical mode is off."""
        if heading:
            self.output = ""
            self.wait_for_output(f"(?s){heading}.*quit")
        wait_until(self.is_reading_keys)
        self.send_keys(key.encode())

    def is_reading_keys(self):
        _, _, _, local_flags, *_ = self._termios.tcgetattr(self._master_fd)
        return not local_flags & self._termios.ICANON

    def _read_chunk(self, timeout=120):
        is_readable, _, _ = select.select([self._master_fd], [], [], timeout)
        assert is_readable, f"no output for {timeout} seconds after {self.output!r}"
        with suppress(OSError):
            chunk = os.read(self._master_fd, 1 << 20).decode(errors="replace")
            self.output += re.sub(r"\x1b\[([\d;]*[mJH]|K)", "", chunk)
            return chunk

    def __enter__(self):
        return self

    def __exit__(self, exception_type, *_):
        if exception_type:
            self.process.kill()
        while self._read_chunk():
            pass
        self.process.wait()
        os.close(self._master_fd)


def run_in_terminal(*arguments, user_input=b""):
    with Terminal(*arguments) as terminal:
        terminal.send_keys(user_input)
    return terminal.output


def run_json(*arguments, **options):
    return [
        json.loads(line) for line in run_command(*arguments, "--json", **options).out.splitlines()
    ]


def open_repository(home=None, worker_count=1):
    """Return the service-level repository of `home`, by default this test's store."""
    return ModelRepository(DataDirectory(home), worker_count)


def get_model_state(spam_filter):
    """Return the bias and the weights, which determine every score."""
    return spam_filter.explain("").bias, sorted(spam_filter.words())


def get_class_counts(spam_filter):
    """Return the numbers of spam and ham training messages."""
    status = spam_filter.status()
    return status.spam, status.ham


def skip_if_missing(requirement):
    """Skip the test, which lacks `requirement`, or fail it if $SPAMLR_TEST_EVERYTHING is set."""
    (pytest.fail if os.environ.get("SPAMLR_TEST_EVERYTHING") else pytest.skip)(
        f"needs {requirement}"
    )


def require_program(program):
    """Return the path of `program`, or skip the test if it is not installed."""
    if WINDOWS:
        pytest.skip(f"needs Unix's {program}")
    return shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin") or skip_if_missing(program)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} seconds"
        time.sleep(0.05)
