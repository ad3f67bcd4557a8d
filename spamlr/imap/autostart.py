"""Installing `spamlr imap watch --move` as a service that starts at login."""

import os
import plistlib
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Protocol

# A password command, the keyring or TLS may need these, and a service does not inherit them.
_FORWARDED_VARIABLES = (
    "PATH SSL_CERT_FILE SSL_CERT_DIR PYTHON_KEYRING_BACKEND PASSWORD_STORE_DIR GNUPGHOME".split()
)
_SCRIPT_PATH_VARIABLE = "SPAMLR_STARTED_BY"
_CREATE_NO_WINDOW = 0x08000000

_UNIT_TEMPLATE = """\
[Unit]
Description=spamlr, filtering IMAP accounts

[Service]
ExecStart={command}
Environment={environment}
# spamlr retries after outages itself. Status 2 means that there is no account.
Restart=on-failure
RestartPreventExitStatus=2
RestartSec=60

[Install]
WantedBy=default.target
"""


class AutostartManager(Protocol):
    """A platform's mechanism for running a user's background process."""

    path: Path
    log_location: str
    """The path of the process's log, or the command that shows it."""

    def install(self) -> str:
        """Write `path` and start the process. Return an error message, or "" if it started."""

    def remove(self) -> None:
        """Stop the process and delete `path`."""


def get_autostart_manager(data_directory: str) -> AutostartManager:
    """Return this platform's manager for the store in `data_directory`."""
    # -P: import nothing from the working directory
    command = [sys.executable, *"-P -m spamlr imap watch --move --home".split(), data_directory]
    log_path = os.path.join(data_directory, "watch.log")
    environment = {name: os.environ[name] for name in _FORWARDED_VARIABLES if name in os.environ}
    if sys.platform == "darwin":
        return LaunchdManager(command, environment, log_path)
    if sys.platform == "win32":
        return WindowsStartupManager(command, log_path)
    return SystemdManager(command, environment)


class SystemdManager:
    """A systemd user unit."""

    log_location = "journalctl --user -u spamlr"

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        unit_directory = Path(
            os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user"
        )
        self.path = unit_directory / "spamlr.service"
        self._link_path = unit_directory / "default.target.wants" / self.path.name
        program, *arguments = command  # `$` is expanded only in the arguments
        self._text = _UNIT_TEMPLATE.format(
            command=_quote_unit_values(
                [program, *(value.replace("$", "$$") for value in arguments)]
            ),
            environment=_quote_unit_values(
                [f"{name}={value}" for name, value in environment.items()]
            ),
        )

    def install(self) -> str:
        self._link_path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(os.fsencode(self._text))
        with suppress(FileExistsError):  # as `systemctl enable` does, but with no session
            self._link_path.symlink_to(self.path)
        return _run_systemctl("daemon-reload") or _run_systemctl("restart", self.path.name)

    def remove(self) -> None:
        _run_systemctl("stop", self.path.name)
        self._link_path.unlink(missing_ok=True)
        self.path.unlink()
        _run_systemctl("daemon-reload")


class LaunchdManager:
    """A macOS launch agent."""

    def __init__(self, command: list[str], environment: dict[str, str], log_path: str) -> None:
        self.path = Path.home() / "Library/LaunchAgents/spamlr.watch.plist"
        self.log_location = log_path
        self._agent = {
            "Label": self.path.stem,
            "ProgramArguments": command,
            "EnvironmentVariables": environment,
            "RunAtLoad": True,
            "KeepAlive": {"Crashed": True},
            "Umask": 0o077,
            "StandardOutPath": log_path,
            "StandardErrorPath": log_path,
        }

    def install(self) -> str:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(plistlib.dumps(self._agent))
        _run_launchctl("bootout", self.path)
        return _run_launchctl("bootstrap", self.path)  # unlike `load`, it has a true exit status

    def remove(self) -> None:
        _run_launchctl("bootout", self.path)
        self.path.unlink()


class WindowsStartupManager:
    """A Windows login script. The process exits when the script is deleted or rewritten."""

    def __init__(self, command: list[str], log_path: str) -> None:
        startup_directory = Path(
            os.environ["APPDATA"], "Microsoft/Windows/Start Menu/Programs/Startup"
        )
        self.path, self.log_location = startup_directory / "spamlr.cmd", log_path
        pythonw_path = Path(command[0]).with_name("pythonw.exe")
        command_line = " ".join(
            f'"{argument}"' for argument in (pythonw_path, *command[1:], "--log", log_path)
        )
        lines = (
            "chcp 65001 >nul",
            f'set "{_SCRIPT_PATH_VARIABLE}={self.path}"',
            f'start "" /b {command_line}',
        )
        self._text = "".join(f"@{line}\r\n" for line in lines).replace("%", "%%")

    def install(self) -> str:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(self._text.encode())
        exit_status = subprocess.call(
            f'"{self.path}"',
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            creationflags=_CREATE_NO_WINDOW,
        )
        return "the script failed" if exit_status else ""

    def remove(self) -> None:
        self.path.unlink()


def get_startup_script_mtime() -> float | None:
    """Return the mtime of the script that started this process, or None if there is none."""
    with suppress(KeyError, OSError):
        return os.path.getmtime(os.environ[_SCRIPT_PATH_VARIABLE])
    return None


def _quote_unit_values(values: list[str]) -> str:
    escaped = (re.sub(r'[\\"]', r"\\\g<0>", value).replace("%", "%%") for value in values)
    return " ".join('"' + value.replace("\n", r"\n") + '"' for value in escaped)


def _run_systemctl(*arguments: str) -> str:
    return _run_program("systemctl", "--user", *arguments)


def _run_launchctl(subcommand: str, agent_path: Path) -> str:
    return _run_program("launchctl", subcommand, f"gui/{agent_path.stat().st_uid}", str(agent_path))


def _run_program(*command: str) -> str:
    """Run `command`, and return its error message, or "" on success."""
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        return f"{command[0]} is not installed"
    return result.stderr.strip() or f"{command[0]} failed" if result.returncode else ""
