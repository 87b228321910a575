"""The distribution, installed outside the checkout."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from harness import QKDNET, ROOT, LocalNetwork, eventually, needs

UV = QKDNET.with_name("uv")


def run(*command, cwd, **more):
    # Sharing the checkout's build folder spares a second compilation of liboqs and AWS-LC.
    environment = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "kernel/target"), **more}
    return subprocess.run(
        command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE
    ).stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The working tree's files, without any build product."""
    needs(shutil.which("git") and (ROOT / ".git").exists() and UV.exists(), "git and ./run's uv")
    copy = tmp_path_factory.mktemp("sources")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.decode().split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    return copy


def assert_serves_keys_once_installed(package, folder, path):
    """`path` is all that the installer and the network get to see."""
    run(UV, "venv", "--quiet", "--python", sys.executable, "env", cwd=folder)
    install = (UV, "pip", "install", "--quiet", "--python", folder / "env/bin/python")
    run(*install, "--require-hashes", "-r", "runtime.txt", cwd=ROOT / "locks", PATH=path)
    run(*install, "--strict", package, cwd=folder, PATH=path)
    program, under = folder / "env/bin/qkdnet", (shutil.which("env"), f"PATH={path}")
    with LocalNetwork(folder, program=program, under=under) as network:
        loaded = [each.path for each in network.services()["alice"].memory_maps()]
        assert {path.startswith(str(folder)) for path in loaded if "qkdnet_kernel" in path} == {
            True
        }
        eventually(network.stock)
        drawn = network.draw()
        assert network.fetch(drawn) == drawn
        assert network.exchange(auth="sphincs+")["outcome"] == "key"


@pytest.mark.timeout(1800)
def test_the_manylinux_wheel_serves_keys_with_no_compiler(tmp_path):
    needs(UV.exists() and platform.machine() == "x86_64", "./run's uv, on x86-64")
    run(ROOT / "run", "wheels", "x86_64", cwd=tmp_path, QKDNET_DIST=str(tmp_path))
    (wheel,) = tmp_path.glob("*-cp311-abi3-manylinux_2_28_x86_64.whl")
    shipped = zipfile.ZipFile(wheel)
    assert {
        "qkdnet_kernel/liboqs/LICENSE.txt",
        "qkdnet_manager/static/index.html",
        "qkdnet_lab/experiments/built_in/pq-auth.yaml",
    } < {*shipped.namelist()}
    assert b"===== aws-lc-sys" in shipped.read("qkdnet_kernel/CRATE-LICENSES.txt")
    libraries = [shipped.read(name) for name in shipped.namelist() if name.endswith(".so")]
    assert len(libraries) == 3
    assert max(int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", b"".join(libraries))) <= 28
    assert_serves_keys_once_installed(wheel, tmp_path, path=str(tmp_path / "env/bin"))


@pytest.mark.timeout(1200)
def test_a_copy_from_a_git_url_serves_keys(sources, tmp_path):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for step in (["init"], ["add", "--all"], [*author, "commit", "--message=All"]):
        run("git", *step, cwd=sources)
    assert_serves_keys_once_installed(f"git+{sources.as_uri()}", tmp_path, os.environ["PATH"])


def test_the_source_distribution_has_every_source(sources, tmp_path):
    run(UV, "build", "--quiet", "--sdist", "--out-dir", tmp_path, cwd=sources)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as archive:
        shipped = {name.partition("/")[2] for name in archive.getnames()}
    files = (path.relative_to(sources) for path in sources.rglob("*") if path.is_file())
    assert {str(path) for path in files if path.parts[0] != ".git"} <= shipped
