"""Install conda-forge packages without conda. The installer runs this before Django is installed."""

import asyncio
import sys
import tempfile
from pathlib import Path


def install_packages(prefix: Path, alternatives: list[list[str]]) -> None:
    """Install into `prefix` the first list of match specs in `alternatives` that can be solved."""
    asyncio.run(_solve_and_install(prefix, alternatives))


async def _solve_and_install(prefix: Path, alternatives: list[list[str]]) -> None:
    import rattler
    from rattler.exceptions import SolverError

    with tempfile.TemporaryDirectory(dir=prefix.parent) as cache_directory:
        cache = Path(cache_directory)
        gateway, system = rattler.Gateway(cache_dir=cache), rattler.VirtualPackage.detect()
        for specs in alternatives:
            try:
                records = await rattler.solve(
                    ["conda-forge"], specs, gateway=gateway, virtual_packages=system
                )
                break
            except SolverError:
                if specs is alternatives[-1]:
                    raise
        await rattler.install(records, prefix, cache_dir=cache, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        install_packages(Path(sys.argv[1]), [sys.argv[2:]])
    except Exception as error:  # The library's errors share no base class.
        sys.exit(f"Could not download {' '.join(sys.argv[2:])} from conda-forge: {error}")
