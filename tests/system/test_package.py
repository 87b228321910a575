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
def sources(tmp_path_factory):
    """The working tree's files, without any build product."""
    needs(shutil.which("git") and (ROOT / ".git").exists() and UV.exists(), "git and ./run's uv")
    copy = tmp_path_factory.mktemp("sources")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.decode().split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    return copy


@pytest.mark.timeout(1200)
def test_an_installed_copy_serves_keys(sources, tmp_path):
    """The wheel is built from the source distribution, so both are shown to be whole."""
    run(UV, "build", "--quiet", "--python", sys.executable, "--out-dir", tmp_path, cwd=sources)
    (wheel,) = tmp_path.glob("*-abi3-*.whl")
    shipped = zipfile.ZipFile(wheel).namelist()
    assert "qkdnet_kernel/liboqs/LICENSE.txt" in shipped
    assert "qkdnet_manager/static/index.html" in shipped
    assert "qkdnet_lab/experiments/built_in/pq-auth.yaml" in shipped

    run(UV, "venv", "--quiet", "--python", sys.executable, "env", cwd=tmp_path)
    install = (UV, "pip", "install", "--quiet", "--python", tmp_path / "env/bin/python")
    run(*install, "--require-hashes", "-r", "runtime.txt", cwd=ROOT / "locks")
    run(*install, "--no-index", "--strict", wheel, cwd=tmp_path)
    with LocalNetwork(tmp_path, program=tmp_path / "env/bin/qkdnet") as network:
        assert any(str(tmp_path) in each.path for each in network.services()["alice"].memory_maps())
        eventually(network.stock)
        drawn = network.draw()
        assert network.fetch(drawn) == drawn
        assert network.exchange(auth="sphincs+")["outcome"] == "key"
