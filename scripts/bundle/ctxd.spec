"""PyInstaller's recipe for `make bundle`. It makes a folder: one file would unpack at each start."""

import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

ROOT = Path(SPECPATH).parent.parent
BUILD_TOOLS = {"altgraph", "pip", "pyinstaller-hooks-contrib", "setuptools"}

modules = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in (ROOT / "ctxd").rglob("*.py")
    if "migrations" not in path.parts
]
# ctxd finds its commands and migrations, and tells its builds apart, by its source files.
files = collect_data_files("ctxd", include_py_files=True, excludes=["**/*.pyi", "**/*.pyc"])
# Each package's metadata has its licence, and some read their own version from it.
for package in distributions():
    if package.name not in BUILD_TOOLS | {"ctxd-daemon"}:
        files += copy_metadata(package.name)
files += [(ROOT / "LICENSE", "."), (ROOT / "NOTICE.md", ".")]
files += [(path, "python") for path in Path(sysconfig.get_path("stdlib")).glob("LICENSE*")]

analysis = Analysis(
    [Path(SPECPATH) / "entry.py"],
    pathex=[str(ROOT)],
    datas=files,
    hiddenimports=[*modules, "anthropic", "ollama", "openai", "tokenizers"],
    excludes=["huggingface_hub", "readline", "setuptools", "tkinter", "zstandard.backend_cffi"],
)
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="ctxd")
COLLECT(program, analysis.binaries, analysis.datas, name="ctxd", strip=sys.platform == "linux")
