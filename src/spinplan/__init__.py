"""Design a quantitative MRI scan, then turn it into maps with error bars.

`__init__.pyi` lists the public names. Each loads on first use, so importing spinplan is quick and leaves JAX alone.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
