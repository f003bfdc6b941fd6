"""This host's GDS folders and libraries, and the paths that their transfers take."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.gds.counters import open_counting
from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import ALIGNMENT, FLAVOURS
from tutti_native.gds.kinds import KINDS, Kind
from tutti_native.gds.library import Driver, GdsLibrary
from tutti_native.gds.preconditions import Survey
from tutti_native.gds.probe import Subject
from tutti_native.gds.proof import Proof, prove_in
from tutti_native.gds.results import GdsError
from tutti_native.gds.witness import Witness
from tutti_qual.errors import NotApplicableError
from tutti_qual.host.gpus import Gpus


class GdsHost:
    """What a session does once: opening each library, and proving each path."""

    def __init__(
        self, folder: Path, gpus: Gpus, closing: ExitStack, more_folders: Sequence[Path] = ()
    ) -> None:
        self.folder, self._gpus, self._closing = folder, gpus, closing
        self.folders = (folder, *more_folders)
        self._drivers: dict[str, Driver] = {}
        self._proofs: dict[tuple[int, Path], Mapping[Kind, Proof]] = {}

    def profile_of(self, index: int) -> str:
        profile = self._gpus.profile_of(index)
        if profile == "host":
            raise NotApplicableError("the host profile has no GDS library")
        return profile

    def scratch(self, index: int, folder: Path | None = None) -> Scratch:
        """A new folder in `folder`, or else in the first, for a GPU that has a library."""
        self.profile_of(index)
        return Scratch(folder or self.folder)

    def proofs(self, index: int, folder: Path) -> Mapping[Kind, Proof]:
        """One for each kind of transfer that the library has."""
        if (index, folder) not in self._proofs:
            folders = self.folders if folder in self.folders else [folder]
            found = prove_in(folders, KINDS, Subject("", self.profile_of(index), index))
            self._proofs |= {(index, each): proofs for each, proofs in found.items()}
        return self._proofs[index, folder]

    def proof(self, index: int) -> Proof:
        """Of a plain read from the first folder."""
        return self.proofs(index, self.folder)[Kind()]

    def witness(self, index: int, folder: Path, kinds: Iterable[Kind] = (Kind(),)) -> Witness:
        """For a run that is about to start, through the library that `driver` has opened."""
        proofs = self.proofs(index, folder)
        return Witness(self._drivers[self.profile_of(index)], index, kinds, proofs)

    def driver(self, index: int, scratch: Scratch) -> Driver:
        """A library that takes no file at all is one set-up error, not a failure of every test."""
        profile, folder = self.profile_of(index), scratch.path.parent
        try:
            if profile not in self._drivers:
                driver = open_counting(GdsLibrary(FLAVOURS[profile]))
                self._drivers[profile] = self._closing.enter_context(driver)
            fd = scratch.open(scratch.file(bytes(ALIGNMENT)))
            self._drivers[profile].register_file(fd).close()
        except GdsError as error:
            missing = [f"\n  {each}" for each in Survey(profile).all(folder) if not each.met]
            raise SetupError(
                f"{FLAVOURS[profile].name} cannot use {folder}: {error}. "
                f"Run `tutti-qual doctor --gds-dir DIR`.{''.join(missing)}"
            ) from None
        return self._drivers[profile]


def temporary_scratch(folders: Sequence[Path]) -> Scratch:
    """In the first of `folders` that is writable and has O_DIRECT, which a tmpfs may lack."""
    for folder in folders:
        with suppress(SetupError), ExitStack() as unwanted:
            scratch = unwanted.enter_context(Scratch(folder))
            if scratch.has_direct_io():
                unwanted.pop_all()
                return scratch
    listed = ", ".join(map(str, folders))
    raise NotApplicableError(
        f"none of {listed} has room and O_DIRECT; set TMPDIR to a folder that has"
    )
