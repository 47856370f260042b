"""Import this first to run on a bare PyTorch image, which lacks the HEIC decoder that no benchmark needs."""

import sys
from importlib.util import find_spec
from types import SimpleNamespace

if find_spec("pillow_heif") is None:
    sys.modules["pillow_heif"] = SimpleNamespace(register_heif_opener=lambda: None)
