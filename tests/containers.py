"""Docker for tests. Without a registry, run deploy/make-base-images.sh first."""

import os
import shutil
import subprocess

from harness import ROOT, needs

IMAGE = "qkdnet:test"
REDIS_IMAGE = os.environ.get("QKDNET_REDIS_IMAGE", "redis:8")


class Docker:
    """Runs docker in a folder, with a Compose project of this process's own."""

    def __init__(self, folder):
        self._folder, self.project = folder, f"qkdnet-test-{os.getpid()}"
        usable = shutil.which("docker") and self("compose", "ls", check=False)
        needs(usable, "Docker with Compose 2 or later")

    def __call__(self, *arguments, check=True):
        own = {
            "PWD": str(self._folder),
            "COMPOSE_PROJECT_NAME": self.project,
            "QKDNET_IMAGE": IMAGE,
        }
        result = subprocess.run(
            ["docker", *map(str, arguments)],
            cwd=self._folder,
            env=os.environ | own,
            capture_output=True,
            text=True,
        )
        assert not (check and result.returncode), result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout if check else result.returncode == 0

    def build_image(self):
        self("compose", "--file", ROOT / "docker-compose.yml", "build")
