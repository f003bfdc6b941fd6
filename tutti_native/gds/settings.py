"""cuFile's settings file."""

import json
import os
import re
from pathlib import Path
from typing import Any

from tutti_native.gds.precondition import read

VARIABLE = "CUFILE_ENV_PATH_JSON"
_STRING_OR_COMMENT = r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/'


def load(root: Path = Path("/")) -> dict[str, Any]:
    """Empty if there is no file, or none that can be parsed. It may hold comments."""
    text = read(root / (os.environ.get(VARIABLE) or "etc/cufile.json")) or ""
    try:
        found = json.loads(re.sub(_STRING_OR_COMMENT, lambda x: x[1] or "", text, flags=re.DOTALL))
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def value(settings: Any, key: str) -> Any:
    """Of a dotted key. None if it is not set."""
    for step in key.split("."):
        settings = settings.get(step) if isinstance(settings, dict) else None
    return settings


def is_on(variable: str, key: str) -> bool:
    """The environment overrides the file."""
    given = os.environ.get(variable)
    return given.lower() == "true" if given else value(load(), key) is True


def bounces_small_transfers() -> bool:
    """Whether some filesystem is set to do so, even where compatibility mode is forbidden."""
    return bool(re.search(r'"posix_gds_min_kb": [1-9]', json.dumps(load())))


def changed(file: Path, **properties: bool) -> dict[str, str]:
    """The environment for the host's own settings with these changes, which go into `file`.

    From 1.17 cuFile ignores the variable that forbids compatibility mode.
    """
    settings = load()
    own = settings.get("properties")
    settings["properties"] = {**(own if isinstance(own, dict) else {}), **properties}
    file.write_text(json.dumps(settings))
    return {VARIABLE: str(file)}
