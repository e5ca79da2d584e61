"""Two-sample tests, Bayes error bounds and dependence from exact Euclidean minimum spanning trees.

The public names are listed in `__init__.pyi`. Each loads on first use, so that importing crossedge is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name not in ("open", "__version__")]  # `import *` must not hide Python's `open`
