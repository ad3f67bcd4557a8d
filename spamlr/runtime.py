"""Interpreter settings for spamlr's own programs. The Python API leaves its host's alone."""

import atexit
import gc
import os


def configure_runtime() -> None:
    """Tune the garbage collector and the thread count. Call it before importing numpy."""
    # spamlr does not use BLAS, whose idle threads would compete with the workers for cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(500_000)  # tokenizing allocates many short-lived containers, and no cycles
    atexit.register(gc.freeze)  # skips the collection at exit, a tenth of a short command's time
