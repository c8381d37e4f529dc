"""Install packages from conda-forge: `python -m foamrl.foam.conda PREFIX DOWNLOADS PACKAGE...`.

It is a program of its own so that it can be interrupted, and so that its event loop cannot meet a notebook's.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(prefix: str, downloads: str, *packages: str) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=Path(downloads), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
