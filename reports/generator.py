"""The Allure generator: fetching it once, and running it."""

import hashlib
import os
import re
import tarfile
import tempfile
from pathlib import Path

from tutti_native.cache import cache_dir, cached
from tutti_native.errors import SetupError
from tutti_native.process import run, which
from tutti_qual.reports.text import write_whole

# Allure 2 runs on Java. Its makers publish it on npm, where any age of client can fetch it;
# Allure 3 needs a newer Node than Debian 12 and Ubuntu 22.04 have.
VERSION = "2.46.2"
SHA256 = "f4069e763828978e81e46c7be73a8b6061e1f7f7b132eb5b64ba118e4bdae8c5"
APT_PACKAGES = {"java": "default-jre-headless", "npm": "npm"}

_CACHE_NAME = f"allure-{VERSION}"
# These two fill tabs of the page. The rest read other tools' results or talk to issue trackers.
_PLUGINS = ("behaviors-plugin", "packages-plugin")
_WANTED = re.compile(rf"package/dist/((?:bin|lib|plugins/(?:{'|'.join(_PLUGINS)}))(?:/\w[\w.-]*)+)")
# The process lives for seconds, so the optimising compiler costs more than it gives.
_JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto -Dfile.encoding=UTF-8"
# Whatever a result or an attachment links to, the browser fetches nothing.
_POLICY = (
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src data: blob: 'unsafe-inline' 'unsafe-eval'\">"
)


def ensure_generator() -> Path:
    """The generator's launcher, fetched into the cache if it is not there."""
    _need("java")
    return cached(_CACHE_NAME, _fetch) / "bin" / "allure"


def find_generator() -> Path:
    """The launcher, if set-up has fetched it. A run never reaches for the network itself."""
    if not (cache_dir() / _CACHE_NAME / ".complete").exists():
        raise SetupError("the Allure generator is not installed. Run `tutti-qual setup`.")
    return ensure_generator()


def generate(launcher: Path, results: Path, page: Path, title: str) -> None:
    """Turn a folder of Allure results into one self-contained page."""
    with tempfile.TemporaryDirectory(prefix="tutti-allure-") as scratch:
        options = ["--single-file", "--output", "out", "--report-name", title]
        settings = {"ALLURE_NO_ANALYTICS": "true", "ALLURE_OPTS": _JAVA_OPTIONS}
        run(
            [launcher, "generate", results.absolute(), *options],
            timeout=600,
            cwd=scratch,
            env={**settings, "LC_ALL": "C.UTF-8"},
        )
        text = Path(scratch, "out", "index.html").read_text(encoding="utf-8")
    write_whole(page, text.replace("<head>", f"<head>{_POLICY}", 1))


def _need(program: str) -> None:
    if not which(program) and not (program == "java" and os.environ.get("JAVA_HOME")):
        raise SetupError(
            f"the Allure generator needs {program}. "
            f"Run `sudo apt-get install {APT_PACKAGES[program]}`."
        )


def _fetch(folder: Path) -> None:
    _need("npm")
    run(
        ["npm", "pack", "--ignore-scripts", f"allure-commandline@{VERSION}"],
        timeout=900,
        cwd=folder,
    )
    archive = folder / f"allure-commandline-{VERSION}.tgz"
    if (found := hashlib.sha256(archive.read_bytes()).hexdigest()) != SHA256:
        raise SetupError(
            f"{archive.name} has SHA-256 {found}, not {SHA256}, so it was not unpacked. "
            "Check the registry that `npm config get registry` names."
        )
    with tarfile.open(archive) as members:
        for member in members:
            if (match := _WANTED.fullmatch(member.name)) and (data := members.extractfile(member)):
                (folder / match[1]).parent.mkdir(parents=True, exist_ok=True)
                (folder / match[1]).write_bytes(data.read())
    (folder / "bin" / "allure").chmod(0o755)
    (folder / "config").mkdir()
    (folder / "config" / "allure.yml").write_text(f"plugins: [{', '.join(_PLUGINS)}]\n")
    archive.unlink()
