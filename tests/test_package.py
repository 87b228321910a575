"""The distribution, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from harness import QKDNET, ROOT, LocalNetwork, eventually, needs

UV = QKDNET.with_name("uv")


def run(*command, cwd):
    # Sharing the checkout's build folder spares a second compilation of liboqs.
    environment = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "kernel/target")}
    return subprocess.run(
        command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE
    ).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's files as a new git repository, without any build product."""
    needs(shutil.which("git") and (ROOT / ".git").exists() and UV.exists(), "git and ./run's uv")
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.decode().split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    author = (
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    )
    for step in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "Copy")):
        run("git", *step, cwd=copy)
    return copy


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_serves_keys(repository, tmp_path, source):
    requirement = f"qkdnet @ git+{repository.as_uri()}"
    if source == "wheel":
        run(
            UV,
            "build",
            "--quiet",
            "--python",
            sys.executable,
            "--out-dir",
            tmp_path,
            cwd=repository,
        )
        (requirement,) = tmp_path.glob("*-abi3-*.whl")
        shipped = zipfile.ZipFile(requirement).namelist()
        assert "qkdnet_kernel/liboqs/LICENSE.txt" in shipped
        assert "qkdnet_manager/static/index.html" in shipped
        assert "qkdnet_manager/experiments/built_in/pq-auth.yaml" in shipped

    run(UV, "venv", "--quiet", "--python", sys.executable, "env", cwd=tmp_path)
    install = (UV, "pip", "install", "--quiet", "--python", tmp_path / "env/bin/python")
    run(*install, "--require-hashes", "-r", "runtime.txt", cwd=ROOT / "locks")
    run(*install, "--no-index" if source == "wheel" else "--strict", requirement, cwd=tmp_path)
    with LocalNetwork(tmp_path, program=tmp_path / "env/bin/qkdnet") as network:
        assert network.services()["alice"].cmdline()[0].startswith(str(tmp_path))
        eventually(network.stock)
        drawn = network.draw()
        assert network.fetch(drawn) == drawn
        assert network.exchange(auth="sphincs+")["outcome"] == "key"
