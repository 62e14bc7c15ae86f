"""Makes the checkout's app/ importable as `heedmap`, before anything is installed."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]

if "heedmap" not in sys.modules:
    spec = spec_from_file_location("heedmap", CHECKOUT / "app" / "__init__.py")
    assert spec and spec.loader
    sys.modules["heedmap"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["heedmap"])
