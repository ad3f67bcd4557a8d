"""A test account on Dovecot, and helpers that run `spamlr imap` against it."""

import signal
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count

from dovecot import FOLDERS, Relay
from helpers import SPAMLR, make_messages, run_command
from imapclient import IMAPClient

from spamlr import SpamFilter

JUNK, SENT, TRASH, DRAFTS, ARCHIVE = FOLDERS.values()
LOGIN_OPTIONS = "--password-command", "echo secret"
_user_numbers = count()


class User:
    """An account with `history_count` old messages of each class, and an IMAP client for it."""

    def __init__(self, server, history_count=25):
        self.name, self.relay = f"user{next(_user_numbers)}", Relay(server.port)
        self.url = f"imap://{self.name}@127.0.0.1:{self.relay.port}"
        self.log_in()
        server.exit_stack.callback(self.close)
        self.append_messages(JUNK, *make_messages("spam", history_count), age_days=20)
        self.append_messages(ARCHIVE, *make_messages("ham", history_count), age_days=20)

    def log_in(self):
        self.client = IMAPClient("127.0.0.1", self.relay.target, ssl=False)
        self.client.login(self.name, "secret")

    def close(self):
        self.relay.close()
        with suppress(OSError):  # a test may have logged out already
            self.client.shutdown()

    def append_messages(self, folder, *messages, age_days=0, flags=()):
        for message in messages:
            self.client.append(folder, message, flags, datetime.now(UTC) - timedelta(age_days))

    def list_messages(self, folder):
        """Return each message's UID and flags, by the last word of its subject."""
        self.client.select_folder(folder, readonly=True)
        messages = self.client.fetch(self.client.search("ALL"), ["ENVELOPE", "FLAGS"]).items()
        return {
            items[b"ENVELOPE"].subject.decode().split()[-1]: (
                uid,
                set(items[b"FLAGS"]) - {b"\\Recent"},
            )
            for uid, items in messages
        }

    def move_message(self, name, source, target=None):
        uid, _ = self.list_messages(source)[name]
        self.client.select_folder(source)
        if target:
            self.client.copy([uid], target)
        self.client.delete_messages([uid])
        self.client._imap.uid("EXPUNGE", str(uid))

    def run_add(self, *flags, **options):
        return run_command(
            "imap", "add", self.url, "--password-command", "echo secret | cat", *flags, **options
        )

    def is_idle(self):
        return self.relay.sent.rstrip().endswith(b"IDLE")

    def run_sync(self, *flags, **options):
        self.relay.sent, self.relay.received = b"", 0
        return run_command("imap", "sync", self.url, *LOGIN_OPTIONS, *flags, **options)


def get_trained_counts():
    status = SpamFilter().status()
    return status.spam, status.ham


@contextmanager
def run_watch(*arguments):
    command = [SPAMLR, "imap", "watch", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as watcher:
        try:
            yield watcher
        finally:
            watcher.send_signal(signal.SIGINT)
            watcher.output = watcher.communicate()[0]
    assert "Traceback" not in watcher.output
