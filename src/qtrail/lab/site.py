"""The lab as a static site, which runs this package's own Python under Pyodide."""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import qtrail
from qtrail.core.errors import QtrailError
from qtrail.files.writing import replacing
from qtrail.lab.assets import manifest, page_files

PYODIDE = "pyodide@314.0.8"
NUMPY = "numpy==2.6.0"
_WHEEL_TARGET = ("--python-version", "3.14", "--platform", "pyemscripten_2026_0_wasm32")
_RUNTIME = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "pyodide-lock.json",
    "python_stdlib.zip",
)
_CONTENTS = "site.json"
_STATIC_HEAD = '<link rel="manifest" href="manifest.json">'


def export_site(folder: Path) -> int:
    """Write the site, and return its size in bytes. Only an earlier export is written over."""
    is_ours = (folder / _CONTENTS).is_file() and (folder / "qtrail.zip").is_file()
    if folder.exists() and not is_ours and not (folder.is_dir() and _is_blank(folder)):
        raise QtrailError(f"{folder} holds other things. Give a new or an empty folder.")
    files = page_files() | fetch_runtime() | {"qtrail.zip": _package(), "manifest.json": manifest()}
    files["index.html"] = files["index.html"].replace(b"<!-- site -->", _STATIC_HEAD.encode())
    wheel = next(name for name in files if name.endswith(".whl"))
    files[_CONTENTS] = json.dumps({"wheel": wheel, "files": [*files, _CONTENTS]}).encode()
    # A browser installs a service worker again only when its text changes.
    version = hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
    files["offline.js"] = files["offline.js"].replace(b"{version}", version.encode())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise QtrailError(f"Cannot make {folder}: {error.strerror}.") from error
    for name, content in files.items():
        with replacing(folder / name) as stream:
            stream.write(content)
    return sum(map(len, files.values()))


def _is_blank(folder: Path) -> bool:
    """A new clone, with only its .git, counts."""
    return all(path.name.startswith(".") for path in folder.iterdir())


def fetch_runtime() -> dict[str, bytes]:
    """Pyodide through npm and NumPy through pip, each of which keeps its own cache."""
    if (npm := shutil.which("npm")) is None:
        raise QtrailError("The export fetches Pyodide with npm. Install Node.js, which has it.")
    pip = sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:"
    with TemporaryDirectory() as name:
        folder = Path(name)
        _fetch(PYODIDE, [npm, "pack", "--prefer-offline", "--loglevel=error", PYODIDE], folder)
        _fetch(NUMPY, [*pip, "--disable-pip-version-check", *_WHEEL_TARGET, NUMPY], folder)
        with tarfile.open(next(folder.glob("*.tgz"))) as archive:
            members = {each: archive.extractfile(f"package/{each}") for each in _RUNTIME}
            files = {each: member.read() for each, member in members.items() if member}
        return files | {wheel.name: wheel.read_bytes() for wheel in folder.glob("*.whl")}


def _fetch(package: str, command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if "No module named pip" in done.stderr:
        raise QtrailError("The export fetches NumPy with pip. Install it: python -m ensurepip")
    if done.returncode:
        said = "\n".join(done.stderr.strip().splitlines()[-5:])
        raise QtrailError(f"Could not fetch {package}. Check the connection.\n{said}")


def _package() -> bytes:
    root = Path(qtrail.__file__).parent
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for path in sorted(root.rglob("*.py")):
            # With no dates, the same source gives the same site.
            member = zipfile.ZipInfo(path.relative_to(root.parent).as_posix())
            archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return stream.getvalue()
