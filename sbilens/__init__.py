"""Calibrated simulation-based inference for gravitational lensing.

Each command of the CLI is the function of the same name here. The names are listed in
`__init__.pyi`, and load on first use, so that only the commands that need torch import it.
"""

import lazy_loader

from sbilens.runtime import caches

caches.provide_compiler_cache()

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
