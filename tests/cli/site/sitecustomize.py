"""Puts `tests.cli.double` in place in every Python process that has this folder on its path, on first use."""

import importlib
import sys
import types

for module, name in (("torchsal.models", "build_model"), ("torchsal.streaming", "stream")):
    sys.modules[module] = types.ModuleType(module)
    setattr(
        sys.modules[module],
        name,
        lambda *args, name=name, **options: getattr(importlib.import_module("tests.cli.double"), name)(
            *args, **options
        ),
    )
