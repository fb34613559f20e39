"""Builds the wheel's native part with make, which reads BUILD, GPU and the rest from the environment."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeParts(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("for an editable Kiln, run `make python` and set PYTHONPATH=build/python")
        self._staging = tempfile.TemporaryDirectory()
        package, prefix = Path(self._staging.name, "package"), Path(self._staging.name, "prefix")
        variables = [f"PYTHON={sys.executable}", f"PACKAGE={package}", f"PREFIX={prefix}", "DESTDIR="]
        # Under another make, this one would neither share its jobs nor start its own.
        environment = {
            name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MAKELEVEL")
        }
        subprocess.run(["make", "python", "install", *variables], cwd=self.root, env=environment, check=True)

        files = {path: path.relative_to(package) for path in [*package.glob("*.so"), *package.glob("lib/*")]}
        files[prefix / "include"] = Path("share/include")
        files |= {
            prefix / "share/kiln" / name: Path("share", name) for name in ("scripts", "src", "templates")
        }
        build_data["force_include"] |= {str(path): f"kiln/{inside}" for path, inside in files.items()}
        build_data["pure_python"] = False
        build_data["tag"] = f"cp311-abi3-{sysconfig.get_platform().replace('-', '_')}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._staging.cleanup()
