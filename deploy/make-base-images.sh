#!/usr/bin/env bash
# Makes stand-ins for the Python, Rust and Redis base images on a machine that cannot pull any.
# Needs root, Docker, debootstrap and Rust. Prints the variables that select the stand-ins:
#
#   eval "$(deploy/make-base-images.sh)" && docker compose up
set -euo pipefail

python_image=qkdnet-base/python rust_image=qkdnet-base/rust redis_image=qkdnet-base/redis

import_image() {
  tar -C "$root" -c . | docker import --change "ENV PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin" \
    --change "ENV SSL_CERT_FILE=$bundle" --change "ENV PIP_CERT=$bundle" - "$1"
}

install_packages() {
  DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y -qq --no-install-recommends "$@"
  chroot "$root" apt-get clean
}

make_images() {
  root=$(mktemp -d)
  trap 'rm -rf --one-file-system "$root"' EXIT
  chmod 755 "$root"
  debootstrap --variant=minbase --include=ca-certificates trixie "$root" # it has Python 3.13
  printf '#!/bin/sh\nexit 101\n' > "$root/usr/sbin/policy-rc.d"  # packages must not start daemons
  chmod +x "$root/usr/sbin/policy-rc.d"

  # Builds behind a TLS-inspecting proxy need the authorities that this host trusts.
  bundle=/etc/ssl/host-bundle.crt
  cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$root$bundle"

  chroot "$root" apt-get update -qq
  install_packages redis-server
  chroot "$root" install -d -o redis -g redis /data  # as in the official image
  import_image "$redis_image"
  install_packages python3 python3-venv
  import_image "$python_image"
  install_packages gcc libc6-dev
  sysroot=$(rustc --print sysroot)
  cp -a "$sysroot/bin" "$sysroot/lib" "$root/usr/local/"
  import_image "$rust_image"
}

docker image inspect "$python_image" "$rust_image" "$redis_image" > /dev/null 2>&1 || make_images >&2

cat <<END
export QKDNET_PYTHON_IMAGE=$python_image
export QKDNET_RUST_IMAGE=$rust_image
export QKDNET_REDIS_IMAGE=$redis_image
export QKDNET_BUILD_NETWORK=host
END
