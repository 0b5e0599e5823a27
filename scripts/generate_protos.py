"""Generates the Python code of the protos: generate_protos.py [--check | NAME...]"""

import filecmp
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = Path("ctxd/v1")


def generate(names: list[str], target: Path) -> None:
    every = sorted(path.stem for path in (ROOT / "protos" / PACKAGE).glob("*.proto"))
    sources = [f"{PACKAGE.as_posix()}/{name}.proto" for name in names or every]
    plugins = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    outputs = [f"--python_out={target}", f"--mypy_out=quiet:{target}"]
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Iprotos", *outputs, *sources]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": plugins}, check=True)


def drifted() -> list[str]:
    with tempfile.TemporaryDirectory() as fresh:
        generate([], Path(fresh))
        folders = (Path(fresh) / PACKAGE, ROOT / PACKAGE)
        names = sorted({path.name for folder in folders for path in folder.glob("*_pb2.py*")})
        _, different, missing = filecmp.cmpfiles(*folders, names, shallow=False)
        return different + missing


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        generate(sys.argv[1:], ROOT)
    elif stale := drifted():
        sys.exit(f"Generated code is out of date ({', '.join(stale)}). Run `make protos`.")
