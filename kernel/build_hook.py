"""Hatchling hook that compiles the Rust modules and liboqs into the `qkdnet_kernel` package.

Run as a script, it does the same with the compilers' progress in view. With QKDNET_MANYLINUX set
to x86_64 or aarch64, as by `./run wheels`, Zig compiles them for any Linux with glibc 2.28.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL = Path(__file__).resolve().parent
PACKAGE = KERNEL / "qkdnet_kernel"
LIBRARY_SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"
MANYLINUX, GLIBC = os.environ.get("QKDNET_MANYLINUX"), "2.28"


class NativeLibraries(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        products = build_all()
        if version == "editable":
            install(products)
        else:
            shipped = {str(product): f"qkdnet_kernel/{name}" for name, product in products.items()}
            build_data["force_include"] |= shipped
        platform = f"manylinux_{GLIBC}_{MANYLINUX}" if MANYLINUX else sysconfig.get_platform()
        tag = "cp311-abi3-" + platform.replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=tag)


def build_all() -> dict[str, Path]:
    """Returns each file by its name in the package."""
    require("cargo", "Rust 1.89 or later (https://rustup.rs)")
    require(os.environ.get("CC", "cc").split()[0], "a C compiler, such as gcc or clang")
    metadata = json.loads(run("cargo", "metadata", "--locked", "--format-version=1"))
    (crate,) = (package for package in metadata["packages"] if package["name"] == "oqs-sys")
    liboqs_source = Path(crate["manifest_path"]).parent / "liboqs"
    target, cargo = Path(metadata["target_directory"]), ["build"]
    if MANYLINUX:
        triple = f"{MANYLINUX}-unknown-linux-gnu"
        target, cargo = target / triple, ["zigbuild", f"--target={triple}.{GLIBC}"]

    target.mkdir(parents=True, exist_ok=True)
    # Side by side, since each has stretches that use one core.
    with (target / "qkdnet.lock").open("w") as lock, ThreadPoolExecutor() as threads:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a second build would wipe this one's folder
        liboqs = threads.submit(build_liboqs, liboqs_source, target)
        run("cargo", *cargo, "--locked", "--release", "--workspace", capture=False)
    return {
        "_native.abi3.so": target / f"release/lib_native{LIBRARY_SUFFIX}",
        "_tls.abi3.so": target / f"release/lib_tls{LIBRARY_SUFFIX}",
        f"liboqs/lib/liboqs{LIBRARY_SUFFIX}": liboqs.result(),
        "liboqs/LICENSE.txt": liboqs_source / "LICENSE.txt",
        "CRATE-LICENSES.txt": gather_licences(metadata["packages"], target),
    }


def gather_licences(crates: list[dict[str, Any]], target: Path) -> Path:
    """Of every crate that the build fetches, which includes all that are linked in."""
    notices = []
    for crate in (crate for crate in crates if crate["source"]):
        notices.append(f"===== {crate['name']} {crate['version']}: {crate['license']}".encode())
        files = sorted(Path(crate["manifest_path"]).parent.iterdir())
        wanted = (file for file in files if file.name.upper().startswith(("LICEN", "NOTICE")))
        notices += (file.read_bytes() for file in wanted if file.is_file())
    (gathered := target / "CRATE-LICENSES.txt").write_bytes(b"\n\n".join(notices))
    return gathered


def install(products: dict[str, Path]) -> None:
    for name, product in products.items():
        destination = PACKAGE / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)  # writing in place would crash a running network
        shutil.copy(product, destination)


def require(program: str, remedy: str) -> None:
    if shutil.which(program) is None:
        raise SystemExit(f"qkdnet cannot be built without `{program}`. Install {remedy}.")


def run(*command: str | Path, capture: bool = True) -> bytes:
    output = subprocess.PIPE if capture else sys.stderr
    return subprocess.run(command, cwd=KERNEL, stdout=output, check=True).stdout


def build_liboqs(source: Path, target: Path) -> Path:
    recipe = KERNEL / "liboqs"
    inputs = source.parent.name.encode() + b"".join(map(Path.read_bytes, sorted(recipe.iterdir())))
    finished = target / f"liboqs-{hashlib.sha256(inputs).hexdigest()[:12]}{LIBRARY_SUFFIX}"
    if not finished.exists():
        # A half-built folder names a CMake and a Ninja that left with their build environment.
        folder = target / "liboqs"
        shutil.rmtree(folder, ignore_errors=True)
        options = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", f"-DLIBOQS_SOURCE={source}"]
        if MANYLINUX:
            compiler = f"cargo-zigbuild;zig;cc;--;-target;{MANYLINUX}-linux-gnu.{GLIBC}"
            options += [f"-DCMAKE_C_COMPILER={compiler}", f"-DCMAKE_ASM_COMPILER={compiler}"]
            options += ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={MANYLINUX}"]
            options += ["-DCMAKE_SHARED_LINKER_FLAGS=-s", "-DCMAKE_LINK_DEPENDS_USE_LINKER=OFF"]
        print("Configuring liboqs", file=sys.stderr)
        run("cmake", "-S", recipe, "-B", folder, "-Wno-deprecated", *options)
        run(
            "nice", "cmake", "--build", folder, "--target", "oqs", capture=False
        )  # Cargo's chain is longer
        (folder / "liboqs/lib" / f"liboqs{LIBRARY_SUFFIX}").resolve(strict=True).rename(finished)
        shutil.rmtree(folder)
    return finished


if __name__ == "__main__":
    install(build_all())
