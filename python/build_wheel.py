"""Builds the wheel, for pip (as a PEP 517 backend) and for `cargo xtask dist`.

The wheel installs the command into `bin` and its library into `lib`, as the tarball does, so no
Python process stands between the user and the program. The usual backends pack one or the other.

    build_wheel.py ARTIFACTS DIRECTORY    packs what cargo has built, and prints the wheel's name
"""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = re.findall(r'(?m)^version = "(.+)"', (ROOT / "Cargo.toml").read_text())[0]
NAME = f"wavemeter-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.4
Name: wavemeter
Version: {VERSION}
Summary: A profiler for OpenCL and HIP programs that says why they are slow
License-Expression: MIT
License-File: LICENSE
Requires-Python: >=3.9
Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text(encoding="utf-8")}"""


def oldest_glibc(binaries: list[Path]) -> int:
    """The minor version of the oldest glibc that has all their symbols."""
    needs = subprocess.check_output(["readelf", "--version-info", *binaries], text=True)
    return max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", needs)))


def pack(artifacts: Path, directory: Path) -> str:
    command, library = artifacts / "wavemeter", artifacts / "libwavemeter.so"
    glibc = max(28, oldest_glibc([command, library]))
    tag = f"py3-none-manylinux_2_{glibc}_{platform.machine()}"
    about = f"Wheel-Version: 1.0\nGenerator: wavemeter\nRoot-Is-Purelib: false\nTag: {tag}\n"
    module = sorted((ROOT / "python/wavemeter").iterdir())
    files = {f"wavemeter/{it.name}": it.read_bytes() for it in module if it.is_file()}
    files[f"{NAME}.data/scripts/wavemeter"] = command.read_bytes()
    files[f"{NAME}.data/data/lib/libwavemeter.so"] = library.read_bytes()
    files[f"{NAME}.dist-info/licenses/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    files[f"{NAME}.dist-info/METADATA"] = METADATA.encode()
    files[f"{NAME}.dist-info/WHEEL"] = about.encode()

    record = f"{NAME}.dist-info/RECORD"
    lines = []
    for name, contents in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest())
        lines.append(f"{name},sha256={digest.decode().rstrip('=')},{len(contents)}\n")
    files[record] = "".join([*lines, f"{record},,\n"]).encode()

    # Debug builds are packed only for the tests, where compressing them would waste seconds.
    is_debug = artifacts.name == "debug"
    compression = zipfile.ZIP_STORED if is_debug else zipfile.ZIP_DEFLATED
    path = directory / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, contents in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if ".data/" in name else 0o100644) << 16
            wheel.writestr(entry, contents, compression)
    return path.name


def compile_release() -> Path:
    search = f"{os.environ.get('PATH', '')}:{Path.home() / '.cargo/bin'}"
    cargo = shutil.which("cargo", path=search)
    if cargo is None:
        sys.exit("Building wavemeter needs Rust 1.95. Install that, or use the wheel.")
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    packages = ["--package", "wavemeter", "--package", "wavemeter-host"]
    build = [cargo, "build", "--locked", "--release", "--target-dir", str(target)]
    subprocess.run([*build, *packages], cwd=ROOT, check=True)
    return target / "release"


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """`--config-settings artifacts=DIRECTORY` takes a build that exists."""
    built = (config_settings or {}).get("artifacts")
    return pack(Path(built) if built else compile_release(), Path(wheel_directory))


def build_sdist(
    sdist_directory: str, config_settings: dict[str, str] | None = None
) -> str:
    path = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    extra = [f"--prefix={NAME}/", f"--add-virtual-file={NAME}/PKG-INFO:{METADATA}"]
    subprocess.run(["git", "archive", *extra, "-o", path, "HEAD"], cwd=ROOT, check=True)
    return path.name


if __name__ == "__main__":
    print(pack(Path(sys.argv[1]), Path(sys.argv[2])))
