"""Libraries that only the papers' comparisons need, and that a plain install leaves out."""

from importlib import import_module
from typing import Any

from keelnet.model.errors import KeelnetError


def load(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise KeelnetError(
            f"This needs the optional libraries ({error}). Install keelnet with its extra, as in "
            "`pip install '.[experiments]'`."
        ) from None
