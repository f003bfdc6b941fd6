"""Reads a baseline: limits for each model of device."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tutti_qual.inventory import fields
from tutti_qual.inventory.document import Node
from tutti_qual.inventory.limits import read_limits
from tutti_qual.inventory.loader import read_document, top_level
from tutti_qual.inventory.model import Limit
from tutti_qual.inventory.source import Problem

Models = Mapping[str, Mapping[str, Limit]]


@dataclass(frozen=True)
class Baseline:
    path: Path
    models: Models
    emulated: Models  # the limits of one never apply to the other

    def limits(self, model: str, emulated: bool) -> Mapping[str, Limit] | None:
        """None for a model that it does not list."""
        listed = self.emulated if emulated else self.models
        return next((x for name, x in listed.items() if _plain(name) == _plain(model)), None)

    def __str__(self) -> str:
        """With a digest of its limits, which no comment or layout changes."""
        rows = sorted(
            json.dumps([emulated, _plain(model), name, limit.min, limit.max])
            for emulated, listed in enumerate((self.models, self.emulated))
            for model, limits in listed.items()
            for name, limit in limits.items()
        )
        digest = hashlib.sha256("".join(rows).encode()).hexdigest()[:12]
        return f"{self.path} ({len(rows)} limit{'s' * (len(rows) > 1)}, digest {digest})"


def load_baseline(path: Path) -> Baseline:
    """Raises InventoryError, which names the file and the line."""
    with read_document(path) as root:
        found = top_level(root, {"models": _models, "emulated": _models})
        if not any(limits for listed in found.values() for limits in listed.values()):
            raise Problem(1, "it has no limit. `tutti-qual baseline RUN` prints a baseline.")
        return Baseline(path.absolute(), found.get("models", {}), found.get("emulated", {}))


def _plain(model: str) -> str:
    """Letter case and padding do not count."""
    return " ".join(model.casefold().split())


def _models(node: Node, key: str) -> Models:
    models, seen = {}, set()
    for name, child in fields.mapping(node, key).items():
        fields.word(Node(name, child.key_line, quoted=True), "the model")
        if _plain(name) in seen:
            raise Problem(child.key_line, f"{fields.shown(name)} is listed twice. Keep one.")
        seen.add(_plain(name))
        models[name] = read_limits(child, f"the model {fields.shown(name)}")
    return models
