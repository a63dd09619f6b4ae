"""maturin's build, and then the type stubs, which only the built module knows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import maturin
from maturin import build_editable, build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel  # noqa: F401
from wheel.wheelfile import WheelFile

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    name = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    with tempfile.TemporaryDirectory() as folder:
        with WheelFile(Path(wheel_directory, name)) as wheel:
            wheel.extractall(folder)
        package = next(Path(folder).glob("*/__init__.py")).parent
        script = f"import sys, {package.name} as own; sys.stdout.buffer.write(own._stubs.encode())"
        (package / "__init__.pyi").write_bytes(subprocess.check_output([sys.executable, "-Bc", script], cwd=folder))
        (package / "py.typed").touch()
        with WheelFile(Path(wheel_directory, name), "w") as wheel:
            wheel.write_files(folder)
    return name
