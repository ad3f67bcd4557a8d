"""The recipes of docs/live-mail.md, extracted from its text and run by the real programs."""

import imaplib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
from dovecot import run_dovecot
from helpers import (
    ROOT,
    SPAMLR,
    find_free_port,
    make_mbox,
    make_message,
    require_program,
    run_command,
    run_json,
    write_file,
)

pwd = pytest.importorskip("pwd")

DOCUMENTATION = (ROOT / "docs/live-mail.md").read_text()
FILTER_PACKAGES = (
    "spamlr click idna platformdirs publicsuffixlist tinycss2 turbohtml webencodings xxhash".split()
)
SPAM, HAM = make_message("spam", 77), make_message("ham", 77)


def extract_recipe(marker, replacements=()):
    """Return the only fenced block that contains `marker`, with `replacements` applied."""
    (block,) = (
        text for text in re.findall(r"(?ms)^```\w*\n(.*?)^```", DOCUMENTATION) if marker in text
    )
    for old, new in dict(replacements).items():
        assert old in block
        block = block.replace(old, str(new))
    return block


def install_recipe(name, replacements=(), root=Path()):
    """Write the recipe for the file `name` under `root`, which replaces both ~ and /."""
    text = extract_recipe(f"# {name}\n", replacements)
    path = root.absolute() / name.lstrip("~/")
    write_file(path, text)
    path.chmod(0o755 if text.startswith("#!") else 0o600)
    return path


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Set $HOME to `tmp_path`, and put spamlr's scripts on $PATH."""
    for name in list(os.environ):
        if name.startswith(("XDG_", "NOTMUCH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{Path(SPAMLR).parent}:{os.environ['PATH']}")


def corrupt_store(store):
    write_file(store / "mail.sqlite", b"garbage" * 999)


@pytest.fixture(params=["working", "corrupt", "missing"])
def spamlr_state(request, trained, home):
    """Whether spamlr is working, has a corrupt store, or is missing from the recipe's path."""
    if request.param == "corrupt":
        corrupt_store(home)
    return request.param


def get_path_replacement(spamlr_state, path=SPAMLR):
    """Return the replacement of the path of spamlr, and thereby of spamlr-bogofilter."""
    return {"/path/to/spamlr": f"{path}-gone" if spamlr_state == "missing" else path}


def read_maildir(maildir):
    return b"".join(path.read_bytes() for path in Path(maildir).glob("new/*"))


def assert_delivery(spamlr_state, junk, inbox):
    """Assert that each message arrived once and intact, in `junk` only if spamlr works."""
    is_working = spamlr_state == "working"
    assert (junk.count(SPAM), inbox.count(SPAM)) == ((1, 0) if is_working else (0, 1))
    assert (junk.count(HAM), inbox.count(HAM)) == (0, 1)
    assert (b"X-Spamlr: ham" in inbox) == is_working


def test_procmail_recipe_delivers_every_message(spamlr_state, home, tmp_path):
    rules = install_recipe("~/.procmailrc", get_path_replacement(spamlr_state))
    variables = f"SPAMLR_HOME={home}", f"MAILDIR={tmp_path}", f"DEFAULT={tmp_path}/inbox"
    Path("Junk").touch()
    for message in SPAM, HAM:
        run_command("-m", *variables, rules, stdin=message, program=require_program("procmail"))
    assert_delivery(spamlr_state, Path("Junk").read_bytes(), Path("inbox").read_bytes())


def test_maildrop_recipe_delivers_every_message(spamlr_state, home, tmp_path):
    rules = install_recipe("~/.mailfilter", get_path_replacement(spamlr_state))
    variables = f'HOME="{tmp_path}"\nDEFAULT="$HOME/Maildir/"\nSPAMLR_HOME="{home}"\n'
    rules.write_text(variables + rules.read_text())
    run_command("Maildir", program=require_program("maildirmake"))
    run_command("-c", re.search("`(maildirmake .*?)`", DOCUMENTATION)[1], program="sh")
    for message in SPAM, HAM:
        run_command(rules, stdin=message, program=require_program("maildrop"))
    assert_delivery(spamlr_state, read_maildir("Maildir/.Junk"), read_maildir("Maildir"))


@pytest.fixture
def shared_directory():
    """A directory outside pytest's private one, for programs that refuse to run as root."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def chown_to_unprivileged_user(directory):
    """Recursively chown `directory` to this user or, for root, to nobody. Return the owner."""
    owner = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
    for path in directory, *directory.rglob("*"):
        os.chown(path, owner.pw_uid, owner.pw_gid)
    return owner


@pytest.fixture(scope="module")
def unprivileged_spamlr():
    """The path of a `spamlr` script with which an unprivileged user can run `filter`.

    Root's interpreter and packages may be unreadable to other users, so it runs copies of them.
    They are not hard links, since chown would then change the originals.
    """
    if os.geteuid():
        yield SPAMLR
        return
    with tempfile.TemporaryDirectory() as name:
        prefix, library_directory = Path(name), Path(name, sys.platlibdir)
        stdlib = Path(sysconfig.get_path("stdlib"))
        ignore_unused = shutil.ignore_patterns("site-packages", "test", "config-*", "*.opt-?.pyc")
        shutil.copytree(stdlib, library_directory / stdlib.name, ignore=ignore_unused)
        for shared_library in stdlib.parent.glob("libpython*.so*"):
            shutil.copy(shared_library, library_directory)
        python = shutil.copy(sys.executable, prefix / "python")
        for package in FILTER_PACKAGES:
            shutil.copytree(Path(find_spec(package).origin).parent, prefix / "packages" / package)
        script = write_file(
            prefix / "spamlr",
            f"#!/bin/sh\nexport PYTHONHOME={prefix} PYTHONPATH={prefix}/packages\n"
            f'LD_LIBRARY_PATH={library_directory} exec {python} -m spamlr "$@"\n',
        )
        os.chmod(script, 0o755)
        chown_to_unprivileged_user(prefix)
        yield script


def test_sieve_recipe_delivers_every_message(
    spamlr_state, home, shared_directory, unprivileged_spamlr
):
    lda = require_program("/usr/lib/dovecot/dovecot-lda")
    require_program("sievec")
    store = shutil.copytree(home, shared_directory / "store")
    paths = get_path_replacement(spamlr_state, unprivileged_spamlr) | {"/path/to/store": store}
    script_directory = install_recipe(
        "/etc/dovecot/sieve-filter/spamlr", paths, shared_directory
    ).parent
    install_recipe("~/.dovecot.sieve", root=shared_directory)
    included_config = install_recipe(
        "/etc/dovecot/conf.d/99-spamlr.conf",
        {"/etc/dovecot/sieve-filter": script_directory},
        shared_directory,
    )
    config = write_file(
        shared_directory / "dovecot.conf",
        f"base_dir = {shared_directory}/run\nlog_path = {shared_directory}/log\nssl = no\n"
        "stats_writer_socket_path =\nmail_location = maildir:~/Maildir\n"
        f"!include {included_config}\n",
    )
    owner = chown_to_unprivileged_user(shared_directory)
    credentials = (
        {} if os.geteuid() else {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
    )
    environment = {"HOME": str(shared_directory), "USER": owner.pw_name}
    for message in SPAM, HAM:
        run_command(
            "-c",
            config,
            stdin=message,
            program=lda,
            env=environment,
            cwd=shared_directory,
            **credentials,
        )
    assert_delivery(
        spamlr_state,
        read_maildir(shared_directory / "Maildir/.Junk"),
        read_maildir(shared_directory / "Maildir"),
    )


@contextmanager
def start_server(command):
    with subprocess.Popen(["bash", "-c", f"exec {command}"], stderr=subprocess.PIPE) as server:
        try:
            assert any(b"Listening" in line for line in server.stderr)
            yield
        finally:
            server.terminate()
            server.communicate(timeout=60)


def test_spamc_recipe_classifies_trains_and_survives_a_stopped_server(trained):
    require_program("spamc")
    serve_command, classify_command, train_command = extract_recipe("spamc -U").splitlines()

    def run_shell_line(line, message):
        write_file("message.eml", message)
        return run_command("-c", line, program="bash").stdout

    large_spam = SPAM + b"lottery prize\n" * 50_000
    with start_server(serve_command.removesuffix("&")):
        for message, verdict in (SPAM, b"spam"), (HAM, b"ham"), (large_spam, b"spam"):
            output = run_shell_line(classify_command, message)
            assert output.startswith(b"X-Spamlr: " + verdict) and output.endswith(message)
        assert run_shell_line(re.sub(r"-s \d+", "", classify_command), large_spam) == large_spam
        run_shell_line(train_command, SPAM)
        assert get_trained_labels("spam77") == ["spam"]
    assert run_shell_line(classify_command, SPAM) == SPAM


def get_trained_labels(text):
    return [row["label"] for row in run_json("learned", text)]


def test_exim_recipe_flags_spam_and_survives_a_stopped_server(trained, home, shared_directory):
    exim, port = require_program("exim4"), find_free_port()
    owner = chown_to_unprivileged_user(shared_directory)
    config = write_file(
        shared_directory / "exim.conf",
        f"exim_user = {owner.pw_uid}\nexim_group = {owner.pw_gid}\nkeep_environment =\n"
        f"spool_directory = {shared_directory}/spool\nlog_file_path = {shared_directory}/%slog\n"
        "primary_hostname = home.example\nqueue_only\nacl_smtp_rcpt = accept\n"
        f"acl_smtp_data = data\n{extract_recipe('spamd_address', {'7830': port})}"
        f"begin acl\ndata:\n{extract_recipe('DATA ACL')}accept\n",
    )

    def is_flagged_by_exim(message):
        """Assert that Exim queues `message` intact, and return whether it added X-Spam-Flag."""
        envelope = b"HELO a.example\nMAIL FROM:<a@a.example>\nRCPT TO:<me@home.example>\nDATA\n"
        session = (envelope + message + b".\nQUIT\n").replace(b"\n", b"\r\n")
        replies = run_command("-C", config, "-bs", stdin=session, program=exim).out
        queue_id = re.search(r"250 OK id=(\S+)", replies)[1]
        head, body = (
            Path(shared_directory, f"spool/input/{queue_id}-{part}").read_bytes() for part in "HD"
        )
        assert body.endswith(message.partition(b"\n\n")[2])
        return b"X-Spam-Flag: YES" in head

    with start_server(
        re.search("`(spamlr serve --port 7830)`", DOCUMENTATION)[1].replace("7830", str(port))
    ):
        assert is_flagged_by_exim(SPAM) and not is_flagged_by_exim(HAM)
    assert not is_flagged_by_exim(SPAM)


class NotmuchAccount:
    """An IMAP account on `server`, and its local copy, which mbsync and notmuch maintain."""

    def __init__(self, server):
        self.server = server
        password = write_file("password", "secret\n")
        account = {
            "imap.example.org": "localhost",
            "993": f"{server.tls_port}\nCertificateFile {server.certificate}",
            "me@example.org": "me",
            "pass mail": f"cat {password}",
        }
        install_recipe("~/.mbsyncrc", account)
        install_recipe("~/.notmuch-config")
        install_recipe("~/Mail/.notmuch/hooks/pre-new")
        self.install_post_new_hook("working")
        run_command("-c", re.search("`(mkdir .*?)`", DOCUMENTATION)[1], program="sh")

    def install_post_new_hook(self, spamlr_state):
        install_recipe("~/Mail/.notmuch/hooks/post-new", get_path_replacement(spamlr_state))

    def receive_messages(self, *messages, folder="INBOX"):
        with imaplib.IMAP4("127.0.0.1", self.server.port) as client:
            client.login("me", "secret")
            client.create(f'"{folder}"')
            for message in messages:
                assert client.append(f'"{folder}"', None, None, message)[0] == "OK"
        run_command("new", program="notmuch")

    def get_tags(self, subject):
        result = run_command(
            "search", "--exclude=false", "--output=tags", f"subject:{subject}", program="notmuch"
        )
        return set(result.out.split()) - {"unread"}


@pytest.fixture
def notmuch_account():
    require_program("mbsync"), require_program("notmuch")
    with run_dovecot() as server:
        yield NotmuchAccount(server)


def test_notmuch_hook_quotes_message_ids_and_folder_names(trained, notmuch_account):
    message_ids = ['a"or"b@x', "a)or(tag:inbox", "$HOME;'`\\n*@x", "/.*/", "é@x"]
    special_id_messages = [
        make_message("spam", number).replace(b"spam%d@mail.example" % number, message_id.encode())
        for number, message_id in enumerate(message_ids, 80)
    ]
    notmuch_account.receive_messages(SPAM, HAM)
    notmuch_account.receive_messages(
        *special_id_messages, folder="-it's $special_id_messages; really"
    )
    assert [notmuch_account.get_tags(f"spam{n}") for n in (77, 80, 81, 82, 83, 84)] == [
        {"spam"}
    ] * 6
    assert notmuch_account.get_tags("ham77") == {"inbox"}
    status = trained.status()
    assert (status.spam, status.ham) == (42, 42)


def test_notmuch_hook_trains_only_on_user_tags(trained, notmuch_account):
    false_negative = make_message("ham", 78, sender="prizes@example.com")
    false_positive = make_message("spam", 78, sender="grandma@example.org")
    notmuch_account.receive_messages(
        SPAM, HAM, false_negative, false_positive, folder="-it's $special_id_messages; really"
    )
    assert (notmuch_account.get_tags("ham78"), notmuch_account.get_tags("spam78")) == (
        {"inbox"},
        {"spam"},
    )
    run_command("-ec", extract_recipe("+teach-spam"), program="sh")
    assert (notmuch_account.get_tags("ham78"), notmuch_account.get_tags("spam78")) == (
        {"spam"},
        {"inbox"},
    )
    assert (get_trained_labels("ham78"), get_trained_labels("spam78")) == (["spam"], ["ham"])
    status = trained.status()
    assert (status.spam, status.ham) == (43, 43)


def test_notmuch_hook_tags_no_spam_without_training_data(notmuch_account):
    assert run_json("classify", stdin=SPAM)[0]["verdict"] == "spam"
    notmuch_account.receive_messages(SPAM)
    assert notmuch_account.get_tags("spam77") == {"inbox"}


@pytest.mark.parametrize("fault", ["corrupt", "missing"])
def test_notmuch_hook_retries_after_a_failure(trained, home, notmuch_account, fault):
    valid_database = (home / "mail.sqlite").read_bytes()
    if fault == "corrupt":
        corrupt_store(home)
    notmuch_account.install_post_new_hook(fault)
    notmuch_account.receive_messages(SPAM, HAM)
    run_command("tag", "+teach-ham", "subject:ham77", program="notmuch")
    notmuch_account.receive_messages()
    assert notmuch_account.get_tags("spam77") == {"inbox", "unjudged"}
    assert notmuch_account.get_tags("ham77") == {"inbox", "unjudged", "teach-ham"}

    write_file(home / "mail.sqlite", valid_database)
    notmuch_account.install_post_new_hook("working")
    notmuch_account.receive_messages()
    assert (notmuch_account.get_tags("spam77"), notmuch_account.get_tags("ham77")) == (
        {"spam"},
        {"inbox"},
    )
    assert get_trained_labels("ham77") == ["ham"]


def test_mutt_macros_train_on_the_current_message(trained, tmp_path):
    inbox = write_file(tmp_path / "inbox", make_mbox([SPAM, HAM]))
    keys = "set folder=. wait_key=no sort=mailbox-order; push <first-entry>S<last-entry>H<quit>"
    command = [
        require_program("mutt"),
        "-n",
        "-F",
        str(install_recipe("~/.muttrc")),
        "-f",
        inbox,
        "-e",
        keys,
    ]
    environment = os.environ | {"TERM": "vt100"}
    run_command(
        "-qec", shlex.join(command), os.devnull, program=require_program("script"), env=environment
    )
    assert (get_trained_labels("spam77"), get_trained_labels("ham77")) == (["spam"], ["ham"])
