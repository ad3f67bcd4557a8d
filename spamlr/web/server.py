"""Serving the app on loopback, with its temporary files inside the store."""

import html
import logging
import multiprocessing
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from waitress import create_server

from spamlr.errors import SpamlrError
from spamlr.filesystem import create_private_directory, open_private_file
from spamlr.service.model_repository import ModelRepository
from spamlr.store.data_directory import DataDirectory
from spamlr.web.app import MAX_UPLOAD_BYTES, create_app
from spamlr.web.context import AppContext
from spamlr.web.security import require_token

THREAD_COUNT = 8
_TEMPORARY_PREFIX = "web-"


def run_server(
    repository: ModelRepository,
    port: int,
    open_browser: bool,
    announce_url: Callable[[str], None],
) -> None:
    """Serve until interrupted. `announce_url` gets the URL once the server is listening."""
    repository.get_model()  # any migration or error comes before the first page
    os.environ["PYTHONSAFEPATH"] = "1"  # a job's process imports nothing from the working directory
    sys.setswitchinterval(5e-4)  # else a query's hold on the GIL delays every other page
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    token = secrets.token_urlsafe(24)
    with _use_temporary_directory(repository.directory) as temporary_path:
        app = require_token(create_app(AppContext(repository, temporary_path)), token)
        try:
            # The app refuses a slightly smaller body first, with a page that names the remedy.
            limits = {"threads": THREAD_COUNT, "max_request_body_size": 2 * MAX_UPLOAD_BYTES}
            server = create_server(app, host="127.0.0.1", port=port, ident="spamlr", **limits)
        except OSError as error:
            raise SpamlrError(f"cannot use port {port} ({error.strerror}); try --port 0") from error
        announce_url(url := f"http://127.0.0.1:{server.effective_port}/{token}/")
        if open_browser:
            threading.Thread(target=_open_browser, args=(url, temporary_path), daemon=True).start()
        try:
            server.run()
        finally:
            for process in multiprocessing.active_children():
                process.terminate()


def _open_browser(url: str, directory: str) -> None:
    """Open `url` through a private file, since other users can read a command line."""
    path = Path(directory, "open.html")
    with open(path, "w", encoding="utf-8", opener=open_private_file) as file:
        file.write(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">')
    webbrowser.open(path.as_uri())


@contextmanager
def _use_temporary_directory(directory: DataDirectory) -> Iterator[str]:
    """Make a private directory the default for temporary files, and delete those of killed apps."""
    with directory.translate_errors():
        create_private_directory(directory.path)
        # `directory` may contain the user's own files, so match only a tempfile name with a lock.
        for lock_path in list(Path(directory.path).glob(f"{_TEMPORARY_PREFIX}????????/lock")):
            with directory.acquire_lock(str(lock_path), timeout=0) as is_abandoned:
                pass
            if is_abandoned:
                shutil.rmtree(lock_path.parent, ignore_errors=True)
        temporary = tempfile.TemporaryDirectory("", _TEMPORARY_PREFIX, directory.path, True)
    with temporary as path, directory.acquire_lock(os.path.join(path, "lock"), timeout=5):
        tempfile.tempdir = path
        yield path
