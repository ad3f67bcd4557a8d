"""Seeded sequences of user acts, server events, kills and two stores, on Dovecot.

Only the model is replaced: each message has a scripted verdict, and labels are recorded instead
of trained. Hypothesis shrinks a failure, and the shortest ones are kept as examples.
"""

import os
import shutil
from contextlib import suppress
from itertools import count

import pytest
from dovecot import run_dovecot
from helpers import make_message, make_messages, open_repository
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from imap_user import ARCHIVE, JUNK, User

from spamlr import SpamFilter, Taught, Verdict
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.client.connection import Credentials
from spamlr.imap.client.mailbox import ImapMailbox
from spamlr.imap.state.database import delete_sync_state, open_sync_state
from spamlr.imap.sync import filtering, train
from spamlr.imap.sync.session import SyncSession
from spamlr.imap.sync.summary import ReportedMessage, SyncSummary

UNSURE = "Check later"  # only store 0 knows its role
# Each message's true label, its verdict, and the keywords that a client sets on its arrival.
MESSAGES = {
    "spam0": ("spam", "spam", []),
    "spam1": ("spam", "ham", ["NonJunk"]),
    "spam2": ("spam", "unsure", []),
    "ham0": ("ham", "spam", []),
    "ham1": ("ham", "unsure", []),
}
NAMES, STORES = st.sampled_from(list(MESSAGES)), st.sampled_from([0, 1])
STEPS = st.one_of(
    st.tuples(st.just("sync_account"), STORES),
    st.tuples(st.just("sync_account"), STORES),
    st.tuples(st.just("correct_label"), NAMES, st.sampled_from(["INBOX", ARCHIVE])),
    st.tuples(st.just("kill_sync"), STORES, st.booleans()),
    st.tuples(st.sampled_from(["undo_moves", "add_again"]), STORES),
    st.tuples(st.sampled_from(["purge_junk", "rename_junk", "renumber_uids"])),
    st.tuples(st.just("duplicate_message"), NAMES),
)


class Killed(BaseException):
    pass


class World:
    """An account whose Inbox has MESSAGES, and two stores that filter it."""

    def __init__(self, server, homes, patch):
        self.server, self.homes, self.patch = server, homes, patch
        self.user, self.rename_numbers = User(server, history_count=0), count()
        self.user.client.create_folder(UNSURE)
        self.folders = ["INBOX", JUNK, UNSURE, ARCHIVE]
        for name, (label, _, keywords) in MESSAGES.items():
            self.user.append_messages("INBOX", make_message(label, int(name[-1])), flags=keywords)
        self.corrected, self.moved, self.labels = set(), set(), []
        self.add_again(0)

    def open_session(self, store):
        address, credentials = (
            AccountAddress.from_text(self.user.url),
            Credentials(lambda: "secret"),
        )
        return SyncSession(open_repository(self.homes[store]), address, credentials, print)

    def find_folders(self, name):
        return [folder for folder in self.folders if name in self.user.list_messages(folder)]

    def record_labels(self, repository, items, **options):
        for mail in items:
            name = mail.parse_content().subject.split()[-1]
            self.labels.append((name, mail.label))
            if mail.by_user:
                assert name in self.corrected, f"{name} got a label from an act that nobody made"
                assert mail.label == MESSAGES[name][0]
            else:  # the model verifies it
                assert mail.evidence and name not in self.moved
        return Taught([])

    def sync_account(self, store):
        inbox = set(self.user.list_messages("INBOX"))
        try:
            self.open_session(store).sync_account(move=True, summary=SyncSummary())
        finally:
            self.moved |= inbox - set(self.user.list_messages("INBOX"))

    def correct_label(self, name, ham_folder):
        target = JUNK if MESSAGES[name][0] == "spam" else ham_folder
        if len(folders := self.find_folders(name)) == 1 and folders != [target]:
            self.user.move_message(name, folders[0], target)
            self.corrected.add(name)

    def kill_sync(self, store, is_after_move):
        transfer_message = ImapMailbox._transfer_message

        def kill_process(*arguments):
            if is_after_move:
                transfer_message(*arguments)
            raise Killed

        with self.patch.context() as patch, suppress(Killed):
            patch.setattr(ImapMailbox, "_transfer_message", kill_process)
            self.sync_account(store)

    def undo_moves(self, store):
        self.open_session(store).undo_moves()

    def add_again(self, store):
        session = self.open_session(store)
        delete_sync_state(session.repository.directory, session.address.url)
        with open_sync_state(session.repository.directory, session.address.url) as state:
            state.account.update_settings(unsure_folder="" if store else UNSURE)
            state.commit()

    def purge_junk(self):
        for name in self.user.list_messages(JUNK):
            self.user.move_message(name, JUNK)

    def rename_junk(self):
        self.user.client.select_folder("INBOX")
        self.user.client.folder_status(JUNK)  # Dovecot creates it on first use
        self.folders.append(f"Old {'x' * next(self.rename_numbers)}y")
        self.user.client.rename_folder(JUNK, self.folders[-1])

    def renumber_uids(self):
        """Give every folder a new UIDVALIDITY."""
        self.user.client.logout()
        for pattern in "dovecot-uidlist", "dovecot.*index*":
            for path in self.server.get_maildir(self.user.name).rglob(pattern):
                path.unlink()
        self.user.log_in()

    def duplicate_message(self, name):
        """A client copies a message in Junk or the Inbox to the other, and a sync sees both."""
        if MESSAGES[name][0] == "spam" and self.find_folders(name) == [JUNK]:
            uid, _ = self.user.list_messages(JUNK)[name]
            self.user.client.copy([uid], "INBOX")
            self.sync_account(0), self.sync_account(1)


@pytest.fixture(scope="module")
def create_world(tmp_path_factory):
    homes = [tmp_path_factory.mktemp("store") / "home" for _ in range(2)]
    SpamFilter(homes[0]).train(make_messages("spam", 20, 100), make_messages("ham", 20, 100))
    shutil.copytree(homes[0], homes[1])

    def classify_pending(context, pending):
        verdicts = {m.key: Verdict(MESSAGES[m.subject.split()[-1]][1], 0.5, 0) for m in pending}
        return {key: ReportedMessage(verdict, "", "") for key, verdict in verdicts.items()}, set()

    with run_dovecot() as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(filtering, "_classify_pending", classify_pending)

        def create_machine():
            world = World(server, homes, patch)
            patch.setattr(train, "train_messages", world.record_labels)
            return world

        yield create_machine


@settings(
    max_examples=int(os.environ.get("SPAMLR_SEQUENCE_COUNT", 25)),
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(STEPS, min_size=6, max_size=14))
@example([("kill_sync", 1, False), ("sync_account", 0), ("sync_account", 1)])
@example([("sync_account", 0), ("sync_account", 1), ("add_again", 0), ("sync_account", 0)])
@example([("kill_sync", 0, True), ("renumber_uids",), ("sync_account", 0)])
@example([("sync_account", 0), ("sync_account", 1), ("undo_moves", 0), ("undo_moves", 0)])
@example([("sync_account", 0), ("rename_junk",), ("sync_account", 0), ("sync_account", 1)])
@example([("sync_account", 0), ("duplicate_message", "spam0"), ("purge_junk",)])
@example([("sync_account", 0), ("duplicate_message", "spam0"), ("rename_junk",)])
def test_every_act_is_the_users_and_true(create_world, steps):
    world = create_world()
    for name, *arguments in [*steps, ("sync_account", 0), ("sync_account", 1)]:
        getattr(world, name)(*arguments)
    world.user.close()


@pytest.mark.parametrize("store", [0, 1])
def test_both_stores_learn_each_correction(create_world, store):
    world = create_world()
    world.kill_sync(1, False), world.sync_account(0), world.sync_account(1)
    for name in MESSAGES:
        world.correct_label(name, "INBOX")
    world.sync_account(store)
    assert dict(world.labels) == {"spam1": "spam", "spam2": "spam", "ham0": "ham", "ham1": "ham"}
    assert set(world.user.list_messages("INBOX")) == {"ham0", "ham1"}
