"""Install Motif Search into a virtual environment, with the Python and library versions that CI tests.

This runs on the user's own Python before any requirement is installed, so it uses only the standard library.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# A wheel carries these two files inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "constraints.txt").exists() else _PACKAGE.parent
CONSTRAINTS = _ROOT / "constraints.txt"
PYTHON_VERSION = (_ROOT / ".python-version").read_text().strip()
# torchvision excludes this release.
_EXCLUDED_PYTHON = "3.14.1"
# Debian packages `ensurepip` separately, and `venv` needs it.
_VERSION_PROBE = "import ensurepip, platform; print(platform.python_version())"
# Compiling the modules that a site seldom or never imports would add 250 MB.
_SELDOM_IMPORTED = "/(tests|networkx|onnx|pygments|setuptools|sympy|timm|torch|torchvision|transformers)/"


def is_supported_python(executable: Path | str) -> bool:
    if not shutil.which(executable):
        return False
    version = subprocess.run([executable, "-c", _VERSION_PROBE], capture_output=True, text=True).stdout
    return version.startswith(f"{PYTHON_VERSION}.") and version.strip() != _EXCLUDED_PYTHON


def ensure_python(prefix: Path) -> Path | str:
    """Return a supported interpreter. If the machine has none, download one into `prefix`."""
    downloaded = prefix / "bin" / "python"
    candidates: list[Path | str] = [downloaded, sys.executable, f"python{PYTHON_VERSION}"]
    if executable := next(filter(is_supported_python, candidates), None):
        return executable
    print(f"Downloading Python {PYTHON_VERSION} from conda-forge into {prefix}", file=sys.stderr)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as tools:
        python = _install_tool("py-rattler", Path(tools))
        spec = f"python {PYTHON_VERSION}.*,!={_EXCLUDED_PYTHON}"
        # The build string rules out the free-threaded variant, for which some requirements have no wheel.
        abi = f"python_abi * *_cp{PYTHON_VERSION.replace('.', '')}"
        _run_command(python, "-P", Path(__file__).with_name("conda.py"), prefix, spec, abi)
    return downloaded


def ensure_environment(directory: Path) -> Path:
    """Return the interpreter of the environment at `directory`, replacing one of another Python version."""
    python = directory / "bin" / "python"
    is_environment = (directory / "pyvenv.cfg").exists()
    if not is_environment and any(directory.glob("*")):
        sys.exit(f"{directory} is neither empty nor a virtual environment: name another directory.")
    if not (is_supported_python(python) and python.with_name("pip").exists()):
        base_python = ensure_python(directory.with_name(f"{directory.name}-python"))
        _run_command(base_python, "-m", "venv", "--clear", directory)
    return python


def _install_cpu_torch(python: Path) -> None:
    """PyTorch's default build adds 5 GB of CUDA libraries. uv knows the index that has the CPU build."""
    with tempfile.TemporaryDirectory() as tools:
        uv = _install_tool("uv", Path(tools)).with_name("uv")
        options = ["--python", str(python), "--torch-backend", "cpu", "--constraints", CONSTRAINTS.as_uri()]
        environment = os.environ | {"UV_HTTP_RETRIES": "0", "UV_HTTP_TIMEOUT": "15"}
        if subprocess.call([uv, "pip", "install", *options, "torch", "torchvision"], env=environment):
            print("PyTorch's CPU build is unreachable: installing its default build.", file=sys.stderr)


def _install_tool(package: str, directory: Path) -> Path:
    """Create an environment at `directory` that holds `package`, and return its interpreter."""
    _run_command(sys.executable, "-m", "venv", directory)
    _install_with_pip(directory / "bin" / "python", "--quiet", package)
    return directory / "bin" / "python"


def _install_with_pip(python: Path, *arguments: str) -> None:
    # The variable, unlike its flag, is ignored by a pip that predates it. pip splits the value at spaces.
    environment = os.environ | {"PIP_BUILD_CONSTRAINT": CONSTRAINTS.as_uri()}
    options = ["--no-compile", "--constraint", str(CONSTRAINTS)]
    _run_command(python, "-m", "pip", "install", *options, *arguments, environment=environment)


def _run_command(*command: Path | str, environment: dict[str, str] | None = None) -> None:
    if status := subprocess.call(command, env=environment):
        sys.exit(f"Installation stopped: `{' '.join(map(str, command))}` exited with status {status}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path, help="the virtual environment to create or upgrade")
    parser.add_argument("source", help="a checkout, a wheel or a git URL, as pip takes it")
    parser.add_argument("--editable", action="store_true", help="run the checkout in place")
    options = parser.parse_args()

    directory = options.directory.resolve()
    python = ensure_environment(directory)
    if not shutil.which("nvidia-smi"):
        _install_cpu_torch(python)
    _install_with_pip(python, *["--editable"] * options.editable, options.source)
    # The status is ignored, as pip does: some libraries ship files for other versions of Python.
    subprocess.call([python, "-m", "compileall", "-qq", "-j0", "-x", _SELDOM_IMPORTED, directory / "lib"])


if __name__ == "__main__":
    main()
