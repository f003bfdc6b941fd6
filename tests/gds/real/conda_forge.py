"""A program that installs packages of conda-forge into FOLDER/env."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(specs, folder, alone):
    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    named = [spec.partition("=")[0] for spec in specs]
    wanted = [each for each in records if each.name.normalized in named or not alone]
    await rattler.install(wanted, folder / "env", folder / "packages", show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--into", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--alone", action="store_true", help="leave out what they need")
    options = parser.parse_args()
    asyncio.run(install(options.specs, options.into, options.alone))
    os._exit(0)  # rattler's threads now and then crash an interpreter that is shutting down
