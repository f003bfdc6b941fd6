"""One archive for the vendor of each drive that failed."""

import io
import json
import os
import re
import shlex
import tarfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tutti_native.errors import HOST_SETUP
from tutti_qual.paths import SUITES_DIR
from tutti_qual.reports.culprit import attributed
from tutti_qual.reports.defects import explain
from tutti_qual.reports.layout import archive_name
from tutti_qual.reports.model import HostRecord, Result, split_parts
from tutti_qual.reports.provenance import this_tool
from tutti_qual.reports.text import moment

STAGES = {
    "before": "before the first test",
    "failure": "straight after the first failure",
    "after": "when its tests last ended",
}
_MOST_FAILURES = 200
_LONGEST_REASON = 4000
# pytest shows the operands of a failed assertion, which may have been read from a drive in use.
_DATA = re.compile(r"""\bb(['"])(?:\\.|(?!\1).)*\1?""")
_OF_SOFTWARE = re.compile(
    r"the test left behind|the guest's kernel crashed"
    r"|the kernel reported trouble.*(\n(a kernel defect|newly tainted by (a warning|an oops)).*)+\Z"
)
_ABOUT = """\
No block of the drive is in this archive. failures.txt has each failure and how to repeat it.
A .bin file is a page as the drive gave it, and the .json of that name has its fields.
pcie.json and pcie-config-*.bin describe the drive and each bridge above it.
kernel.log has the messages of the NVMe, block and PCIe drivers since boot.
"""


def failed_drives(host: HostRecord) -> dict[str, list[Result]]:
    """The failures that count against each drive. The module's and the set-up's own do not."""
    found = defaultdict(list)
    for result in attributed(host):
        if result.outcome == "failed" and result.target and _may_be_the_drives(result):
            # A test of several drives is filed under one of them, and names the one that failed.
            named = [each for each in host.hardware.drives if each in result.reason]
            for drive in named if named and result.is_test else [str(result.target)]:
                found[drive].append(result)
    return dict(found)


def _may_be_the_drives(result: Result) -> bool:
    """A test of the drive can also fail for what no drive causes."""
    if result.blames or result.subject != "drive":
        return "drive" in result.blames
    if result.category == HOST_SETUP and result.suite == "destructive":
        return False
    unexplained = split_parts(explain(result.id, result.reason)[1])
    return any(part and not _OF_SOFTWARE.match(part) for part in unexplained)


def links(host: HostRecord) -> dict[str, str]:
    """What to call each archive, by its file's name."""
    failed = failed_drives(host) if host.archives else {}
    return {
        archive_name(drive): f"archive for the vendor of {drive}"
        + ", from an earlier run" * (drive not in failed)
        for drive in host.archives
    }


class Evidence:
    """What one run's workers kept of a host's drives. It is written out only for one that fails."""

    def __init__(self) -> None:
        self.options: list[str] = []  # those that decide what a test sends, such as the seed
        self._stages: dict[tuple[str, str], dict[str, bytes]] = {}

    def take(self, sent: Mapping[str, Mapping[str, Mapping[str, bytes]]]) -> None:
        """A drive may have several workers in turn. Only `after` is the last one's."""
        for drive, stages in sent.items():
            for stage, files in stages.items():
                packed = {name: zlib.compress(data) for name, data in files.items()}
                kept = self._stages.get((drive, stage), {})
                self._stages[drive, stage] = kept | packed if stage == "after" else packed | kept

    def write(
        self,
        folder: Path,
        host: HostRecord,
        drive: str,
        failures: Sequence[Result],
        earlier: Sequence[Result],
    ) -> None:
        """`earlier` are failures of other runs into the folder, whose seeds were their own."""
        stages = {
            stage: {name: zlib.decompress(data) for name, data in packed.items()}
            for stage in STAGES
            if (packed := self._stages.get((drive, stage)))
        }
        files = {
            "README.txt": _readme(host, drive, stages).encode(),
            "failures.txt": "\n".join(self._failures(host, failures, earlier)).encode(),
            "measurements.json": _json([vars(x) for x in host.measurements if x.target == drive]),
        }
        for stage, kept in stages.items():
            files |= {f"{stage}/{_plain(name)}": data for name, data in _with_fields(kept).items()}
        _pack(folder / archive_name(drive), files)

    def _failures(
        self, host: HostRecord, failures: Sequence[Result], earlier: Sequence[Result]
    ) -> Iterator[str]:
        for result in failures[:_MOST_FAILURES]:
            yield f"{result.id}{' (emulated)' * result.emulated}"
            yield _reason(result)
            yield f"To repeat it: {self._command(host, result)}\n"
        if len(failures) > _MOST_FAILURES:
            yield f"{len(failures) - _MOST_FAILURES} more tests failed.\n"
        for result in earlier[:_MOST_FAILURES]:
            yield f"{result.id}, in an earlier run\n{_reason(result)}\n"

    def _command(self, host: HostRecord, result: Result) -> str:
        words = ["tutti-qual", "run", *(x for x in host.reached_by if "--report-dir=" not in x)]
        words += self.options
        if not result.is_test:  # the run as a whole showed it
            writes = any(each.suite == "destructive" for each in host.results.values())
            words += ["-m", "safe or destructive" if writes else "safe"]
        else:
            file, _, name = result.id.partition("::")
            name = name.replace("::", " and ")
            name = name if re.fullmatch(r"[\w .:+/\[\]-]+", name) else name.partition("[")[0]
            writes = result.suite == "destructive"
            words += [file] * (not (SUITES_DIR / file).exists() and Path(file).exists())
            words += ["-k", f"{Path(file).name} and {name}"]
        alone = result.is_test and {"drives-together", "matrix"}.isdisjoint(result.claims)
        tested = (each for each in host.results.values() if each.is_test and each.target)
        targets = {each.target for each in ([result] if alone else tested)}
        words += sorted(f"--tgt={target}" for target in targets if target in host.hardware.drives)
        return shlex.join(words + ["--allow-destructive"] * (writes and not host.virtual))


def _reason(result: Result) -> str:
    return _DATA.sub("(data left out)", result.reason[:_LONGEST_REASON])


def _with_fields(files: dict[str, bytes]) -> dict[str, bytes]:
    from tutti_native.nvme.snapshot import decoded  # a run without failures does not pay

    # A page that this reading lacks is left from another, and must not pass for this one's.
    missing = tuple(json.loads(files.get("missing.json", b"{}")))
    files = {name: data for name, data in files.items() if not name.startswith(missing)}
    return files | {f"{name}.json": _json(fields) for name, fields in decoded(files)}


def _readme(host: HostRecord, drive: str, stages: Mapping[str, Mapping[str, bytes]]) -> str:
    own = {key: text for key, text in host.environment.items() if drive in key}
    shared = {key: host.environment[key] for key in ("kernel", "module") if key in host.environment}
    lines = [f"The drive at {drive} of {host.name} failed tests of {this_tool()}."]
    lines += ["It is emulated, so this says nothing of any device."] * host.emulated
    lines += [f"The run began at {moment(host.started)}.", ""]
    lines += [f"{key}: {text}" for key, text in (own | shared).items()]
    lines += ["", _ABOUT]
    for stage, when in STAGES.items():
        files = stages.get(stage, {})
        lines.append(f"{stage}/ was taken {when}." if files else f"Nothing was taken {when}.")
        missing = json.loads(files.get("missing.json", b"{}"))
        lines += [f"  no {name}: {why}" for name, why in missing.items()]
        lines += ["  the drive itself was not asked"] * bool(files and "missing.json" not in files)
    return "\n".join([*lines, ""])


def _json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"


def _plain(name: str) -> str:
    """Fit for any system that the archive is unpacked on."""
    return re.sub(r"[^\w.-]|^\.", "-", name)


def _pack(path: Path, files: Mapping[str, bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file, tarfile.open(path, "w:gz", file) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{path.name.removesuffix('.tar.gz')}/{name}")
            member.size, member.mtime = len(data), int(time.time())
            tar.addfile(member, io.BytesIO(data))
    os.replace(draft, path)
