"""Where numba keeps what it compiles, when neither the install nor the home folder is writable."""

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def provide_compiler_cache() -> None:
    """numba would refuse to import any cached function. Workers inherit the folder."""
    if "NUMBA_CACHE_DIR" in os.environ or os.access(Path(__file__).parent, os.W_OK):
        return
    own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")
    with suppress(OSError):
        own.mkdir(parents=True, exist_ok=True)
    if not os.access(own, os.W_OK):
        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="sbilens-numba-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()
