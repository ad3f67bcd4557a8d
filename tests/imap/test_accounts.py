"""Adding accounts, their secrets, the Unsure folder, and the service."""

import json
import os
import plistlib
import re
import shlex
import subprocess
import sys
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from helpers import (
    Terminal,
    make_message,
    require_program,
    run_command,
    run_json,
    unix_only,
    wait_until,
    write_file,
)
from imap_user import ARCHIVE, JUNK, TRASH, User, get_trained_counts, run_watch

from spamlr import SpamlrError
from spamlr.imap import autostart
from spamlr.imap.client.address import AccountAddress
from spamlr.imap.credentials import delete_secret, make_stored_credentials
from spamlr.imap.state.settings import AccountSettings


@pytest.fixture
def keyring(tmp_path, monkeypatch):
    """An unlocked GNOME keyring on a private session bus."""
    for name in "HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address := f"unix:path={tmp_path}/bus")
    bus = [require_program("dbus-daemon"), "--session", f"--address={address}", "--print-address"]
    daemon = [
        require_program("gnome-keyring-daemon"),
        "--foreground",
        "--unlock",
        "--components=secrets",
    ]
    with subprocess.Popen(bus, stdout=subprocess.PIPE) as bus_process:
        bus_process.stdout.readline()
        with subprocess.Popen(
            daemon, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as keyring_process:
            keyring_process.stdin.write(b"unlock"), keyring_process.stdin.close()
            wait_until((tmp_path / "keyrings/user.keystore").exists)
            yield
            keyring_process.terminate()
        bus_process.terminate()


def is_in_any_file(secret):
    return any(secret in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def get_accounts():
    return {entry["account"]: entry for entry in run_json("status")[0]["accounts"]}


@pytest.mark.parametrize(
    ("user_input", "url", "provider"),
    [
        ("Me@GMail.com ", "imaps://me@gmail.com@imap.gmail.com:993", "Gmail"),
        ("me@hotmail.co.uk", "imaps://me@hotmail.co.uk@outlook.office365.com:993", "Microsoft"),
        ("me@icloud.com", "imaps://me@imap.mail.me.com:993", "iCloud"),
        ("me@proton.me", "imap://me@proton.me@127.0.0.1:1143", "Proton"),
        (
            "imaps://me@firm.example@imap.gmail.com",
            "imaps://me@firm.example@imap.gmail.com:993",
            "Gmail",
        ),
    ],
)
def test_address_resolves_to_provider_url(user_input, url, provider):
    assert (
        AccountAddress.from_text(user_input).url,
        AccountAddress.from_text(user_input).provider.name,
    ) == (url, provider)


def test_unknown_domain_is_rejected():
    assert (
        "imaps://me@firm.example@SERVER"
        in run_command("imap", "add", "me@firm.example", status=2).err
    )


def test_prompted_password_is_stored_only_in_keyring(user, keyring):
    assert (
        "refused the login" in run_command("imap", "add", user.url, stdin=b"wrong\n", status=1).err
    )
    assert not get_accounts()
    user.append_messages("INBOX", make_message("spam", 50))
    with Terminal("imap", "add", user.url) as terminal:
        terminal.wait_for_output("Password for"), terminal.send_keys(b"secret\n")
        terminal.wait_for_output("named Unsure"), terminal.send_keys(b"\n")
    assert re.search(f"(?s)spam +{JUNK}.*Would move.*spam50", terminal.output)
    assert "moved 1" in run_command("imap", "sync", "--move").out and not is_in_any_file(b"secret")
    assert get_accounts()[user.url]["unsure"] == "Unsure" and get_accounts()[user.url]["last_sync"]

    run_command("imap", "add", user.url, "--unsure", "")  # asks for no password
    run_command("forget", "--all")
    assert "Learned 25 spam" in run_command("imap", "sync").out  # not its own move
    run_command("imap", "remove")
    assert not get_accounts() and get_trained_counts() == (25, 25)
    assert (
        run_command(
            "-m", "keyring", "get", f"spamlr {user.url}", user.url, program=sys.executable, status=1
        ).out
        == ""
    )


def test_keyring_that_starts_late_is_found_with_its_entries_of_release_0_2(request, monkeypatch):
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path=nowhere")
    credentials = make_stored_credentials("imaps://me@a.example:993", AccountSettings())
    with pytest.raises(SpamlrError, match="missing or locked"):
        credentials.get_secret()
    request.getfixturevalue("keyring")
    arguments = "-m", "keyring", "set", "spamlr", "imaps://me@a.example:993"
    run_command(*arguments, stdin=b"old\n", program=sys.executable)
    assert credentials.get_secret() == "old"
    delete_secret("imaps://me@a.example:993")
    with pytest.raises(SpamlrError, match="no secret"):
        credentials.get_secret()


def test_missing_keyring_fails_before_login(user, monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    assert (
        "--password-command"
        in run_command("imap", "add", user.url, stdin=b"secret\n", status=1).err
    )
    assert not get_accounts() and not user.relay.sent


class OAuthHandler(BaseHTTPRequestHandler):
    """The device flow. Each refresh token is single-use, and exceeds one keyring entry."""

    poll_count = issued_count = 0

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        OAuthHandler.poll_count += "device_code" in form
        if form["client_id"] != "my-app":
            response = {"error": "unauthorized_client"}
        elif self.path == "/common/oauth2/v2.0/devicecode" and "offline_access" in form["scope"]:
            response = {
                "device_code": "d",
                "user_code": "ABC",
                "verification_uri": "u",
                "interval": 0,
            }
        elif self.poll_count < 2:
            response = {"error": "authorization_pending"}
        elif form.get("refresh_token", self.get_refresh_token()) != self.get_refresh_token():
            response = {"error": "invalid_grant", "error_description": "It has expired.\nTrace: 1"}
        else:
            OAuthHandler.issued_count += 1
            response = {"access_token": "secret", "refresh_token": self.get_refresh_token()}
        self.send_response(400 if "error" in response else 200), self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    def get_refresh_token(self):
        return f"refresh{self.issued_count}." * 300


def test_oauth_device_flow_rotates_refresh_token(user, keyring):
    assert "App registrations" in run_command("imap", "add", "me@outlook.com", status=2).err
    with HTTPServer(("127.0.0.1", 0), OAuthHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        authority = "--authority", f"http://127.0.0.1:{server.server_port}/common"
        result = run_command("imap", "add", user.url, "--client-id", "my-app", *authority)
        assert "enter the code ABC" in result.err and get_trained_counts() == (25, 25)
        assert b"auth=Bearer secret" in b64decode(
            re.search(rb"XOAUTH2\s+(\S+)", user.relay.sent)[1]
        )
        run_command("imap", "sync"), run_command("imap", "sync")
        assert OAuthHandler.issued_count == 3 and not is_in_any_file(b"refresh3.")
        OAuthHandler.issued_count += 1
        assert "It has expired.)" in run_command("imap", "sync", status=1).err
        server.shutdown()


def test_failing_account_does_not_stop_other_accounts(server):
    users = [User(server) for _ in range(3)]
    for user in users:
        user.run_add()
        user.append_messages("INBOX", make_message("spam", 50))
    failing, *working = sorted(users, key=lambda user: user.url)
    failing.relay.intercept = lambda *_: b""
    assert run_command("imap", "sync", "--move", status=1).out.count("moved 1") == 2
    assert [url for url, entry in get_accounts().items() if entry["last_error"]] == [failing.url]
    assert (
        "Last error" in run_command("status").out
        and run_command("history").out.count("Moved from INBOX") == 2
    )
    assert run_command("imap", "undo").out.count("Put 1 message back") == 2
    assert (
        "one account" in run_command("imap", "sync", "--password-command", "echo x", status=2).err
    )

    with run_watch("--move"):
        working.append(added_later := User(server))
        added_later.run_add()
        run_command("imap", "remove", working.pop(0).url)
        failing.relay.intercept = lambda *_: None
        for user in *working, failing:
            user.append_messages("INBOX", make_message("spam", 51))
            wait_until(lambda user=user: "spam51" in user.list_messages(JUNK))
    assert len(get_accounts()) == 3


@pytest.fixture
def unsure_user(user):
    """A user with five ham in the Unsure folder, and one read message in the Inbox."""
    run_command("cutoffs", "--ham", "1e-30")
    user.append_messages(
        "INBOX",
        *(make_message("ham", number) for number in range(50, 55)),
        make_message("spam", 50),
    )
    user.append_messages("INBOX", make_message("ham", 60), flags=["\\Seen"])
    assert "Would move to Later" in user.run_add("--unsure", "Later").out
    assert "moved 6" in user.run_sync("--move").out and list(user.list_messages("INBOX")) == [
        "ham60"
    ]
    return user


def test_unsure_mail_is_trained_only_after_user_moves_it(unsure_user):
    assert "Learned 0 spam and 0 ham" in unsure_user.run_sync("--move").out
    for number, folder in enumerate(["INBOX", ARCHIVE, JUNK, TRASH], 50):
        unsure_user.move_message(f"ham{number}", "Later", folder)
    assert "Learned 1 spam and 2 ham" in unsure_user.run_sync("--move").out
    assert "ham50" in unsure_user.list_messages("INBOX")
    with Terminal("review") as terminal:
        terminal.press_key("1 of 2", "q")
    unsure_user.run_add("--unsure", "")  # Later becomes a ham folder
    assert get_trained_counts() == (26, 27)


def test_undo_restores_unsure_mail(unsure_user):
    assert "Put 6 messages back" in run_command("imap", "undo").out
    unsure_user.run_sync("--move")
    assert len(unsure_user.list_messages("INBOX")) == 7 and get_trained_counts() == (25, 25)
    assert "already has the role junk" in unsure_user.run_add("--unsure", JUNK, status=1).err


def test_systemd_unit_is_valid_and_its_command_moves_spam(user, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))  # where no systemd listens
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)
    monkeypatch.setenv("SPAMLR_HOME", 'my "50%" $store')
    assert "imap add" in run_command("imap", "service", status=1).err
    user.run_add()
    assert "not running yet" in run_command("imap", "service").err
    unit = tmp_path / "systemd/user/default.target.wants/spamlr.service"
    assert (
        run_command(
            "verify", "--user", unit.resolve(), program=require_program("systemd-analyze")
        ).err
        == ""
    )

    line = re.search("ExecStart=(.*)", unit.read_text())[1].replace("%%", "%").replace("$$", "$")
    write_file("email.py", "raise SystemExit")  # a service starts in the home directory
    with subprocess.Popen(shlex.split(line), env={}) as service:
        user.append_messages("INBOX", make_message("spam", 50))
        try:
            wait_until(lambda: not user.list_messages("INBOX"))
        finally:
            service.terminate()
    run_command("imap", "service", "--remove")
    assert not list(tmp_path.rglob("*.service"))


@unix_only
def test_launchd_agent_is_loaded_and_unloaded(tmp_path, monkeypatch):
    os.chmod(write_file("bin/launchctl", f'#!/bin/sh\necho "$1" >>{tmp_path}/calls'), 0o755)
    monkeypatch.setenv("HOME", str(tmp_path)), monkeypatch.setenv("PATH", f"{tmp_path}/bin")
    monkeypatch.setattr("sys.platform", "darwin")
    manager = autostart.get_autostart_manager("/a & b")
    assert manager.install() == ""
    agent = plistlib.loads(manager.path.read_bytes())
    assert agent["ProgramArguments"][-5:] == ["imap", "watch", "--move", "--home", "/a & b"]
    manager.remove()
    assert Path("calls").read_text().split() == ["bootout", "bootstrap", "bootout"]
