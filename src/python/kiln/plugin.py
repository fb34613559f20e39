"""Compiles an optimizer's template into a plug-in, once for all of a user's processes."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from kiln import _native

_PACKAGE = Path(__file__).parent
_KIT = _PACKAGE / "share"  # the headers, templates and scripts that a plug-in is built from
_GPU_COMPILERS = {"cuda": ("NVCC", "nvcc"), "hip": ("HIPCC", "hipcc")}


def _cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln"
    folder = Path(os.environ.get("KILN_CACHE_DIR") or default).absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o002:
        raise PermissionError(
            f"Kiln loads code from {folder}, so it must be yours and not writable by all; set KILN_CACHE_DIR"
        )
    return folder


def _settings() -> dict[str, str]:
    """The library's own, but without GPU code where none could be compiled or run."""
    lines = (_PACKAGE / "lib/settings").read_text().splitlines()
    settings = {name: value for name, _, value in (line.partition("=") for line in lines) if value}
    compiler = _GPU_COMPILERS.get(settings["GPU"])
    if not compiler or not shutil.which(os.environ.get(*compiler)) or _native.gpu_count() == 0:
        return {"GPU": "none"}
    return settings


def _fingerprint(name: str, text: bytes, settings: dict[str, str]) -> str:
    compilers = [os.environ.get(variable) for variable in ("CC", "NVCC", "HIPCC")]
    digest = hashlib.sha256(
        repr((name, text, settings, compilers, platform.machine(), platform.libc_ver())).encode()
    )
    for path in sorted(path for folder in _KIT.iterdir() for path in folder.rglob("*")):
        if path.is_file() and "python" not in path.relative_to(_KIT).parts:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:32]


def _compile(template: Path, text: bytes, plugin: Path, settings: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory(dir=plugin.parent) as scratch:
        output = Path(scratch, plugin.name)
        command: list[str | Path] = ["bash", _KIT / "scripts/optimizer/build_plugin.sh", template, output]
        run = subprocess.run(
            command,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if run.returncode != 0:
            raise ValueError(f"{template} does not build:\n{run.stderr.strip()}")
        if template.read_bytes() != text:
            raise RuntimeError(f"{template} changed while it was being compiled")
        output.replace(plugin)


def build_plugin(template: Path) -> Path:
    """The plug-in's name stands for all that went into it, and the file appears whole or not at all."""
    text, settings = template.read_bytes(), _settings()
    plugin = _cache_folder() / f"{_fingerprint(template.name, text, settings)}.so"
    if not plugin.exists():
        with plugin.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The ranks of a job start together; one of them compiles.
            if not plugin.exists():
                _compile(template, text, plugin, settings)
    return plugin
