import os

import numba

from sbilens.runtime.caches import provide_compiler_cache


def test_a_read_only_install_and_home_get_a_temporary_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    provide_compiler_cache()
    assert "NUMBA_CACHE_DIR" not in os.environ
    with monkeypatch.context() as read_only:
        read_only.setattr(os, "access", lambda path, mode: False)
        provide_compiler_cache()
    assert os.path.isdir(numba.config.CACHE_DIR)
    monkeypatch.undo()
    numba.config.reload_config()
