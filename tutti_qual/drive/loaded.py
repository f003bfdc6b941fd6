"""The loaded snvme, as a test may use it."""

from dataclasses import replace

from tutti_native.errors import QualError
from tutti_qual.drive import module
from tutti_qual.drive.host import SharedHost
from tutti_qual.drive.node import Rules, strangers_have_nodes
from tutti_qual.errors import NotApplicableError
from tutti_qual.host.drives import attribute, entries


class LoadedModule:
    """Whatever a test changes through this object is put back when the test ends."""

    def __init__(self, host: SharedHost, rules: Rules) -> None:
        self._host, self._rules = host, rules
        self._replaced = False

    @property
    def ours(self) -> bool:
        return module.is_ours()

    @property
    def managed(self) -> bool:
        """False for a module that was found loaded, which may be serving other drives."""
        return self._host.managed

    def refcount(self) -> int:
        return module.refcount()

    def nodes(self) -> set[int]:
        return set(module.nodes().values())

    def parameter(self, name: str) -> str | None:
        return module.parameter(name)

    def serves_strangers(self) -> bool:
        """Whether anything but tutti-qual may be using the module."""
        if not self.managed:
            return True
        return not self._rules.in_vm and strangers_have_nodes()

    def require_alone(self) -> None:
        if self.serves_strangers():
            how = "has a node that someone else made" if self.managed else "was found loaded"
            raise NotApplicableError(
                f"this test needs snvme alone, but snvme {how} and may be serving other drives."
            )

    def set_parameter(self, name: str, value: object) -> None:
        self.require_alone()
        self._host.set_parameter(name, value)

    def unload(self, patience: float = module.RELEASE_SECONDS) -> None:
        """Raises OSError with EAGAIN if the module is still in use after `patience` seconds."""
        if not self._host.lock.alone:
            raise QualError("a test that unloads snvme must be marked module_wide")
        self.require_alone()
        if module.nodes():
            self._rules.require_removal()
        module.unload_when_idle("snvme", patience)
        self._replaced = True

    def load(self, **params: object) -> None:
        """Load again after `unload`, with these parameters over the run's. Raises OSError."""
        if not self._replaced or module.is_loaded():
            raise QualError("load() needs an unload() first")
        wanted = self._host.wanted
        merged = {**wanted.params, **{name: str(value) for name, value in params.items()}}
        self._host.load_instead(replace(wanted, params=merged))

    def reload(self, **params: object) -> None:
        self.unload()
        self.load(**params)

    def put_back(self) -> None:
        """After a test: the run's own module, with the run's own parameters."""
        if self._replaced:
            self._replaced = False
            if module.is_loaded() and not self._host.has_wanted_module():
                module.unload_when_idle("snvme")
            self._host.ensure_module()

    def __str__(self) -> str:
        source = self._host.wanted.dir or "built for this kernel"
        words = [f"snvme {attribute(module.SYSFS / 'version') or '(no version)'}"]
        if checksum := attribute(module.SYSFS / "srcversion"):
            words.append(f"srcversion {checksum}")
        words.append(str(source) if self.managed else "found loaded")
        words += [f"{x.name}={attribute(x)}" for x in entries(module.SYSFS / "parameters")]
        return ", ".join(words)
