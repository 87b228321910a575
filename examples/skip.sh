#!/usr/bin/env bash
# Gets a key from Alice over Cisco's SKIP, and the same key from Bob.
# First: qkdnet up      Then: examples/skip.sh [STATE [ALICE_URL BOB_URL]]
set -euo pipefail
state=${1:-.qkdnet} alice=${2:-https://127.0.0.1:8401} bob=${3:-https://127.0.0.1:8402}

as() {
  curl -sS --fail-with-body --noproxy '*' --cacert "$state/ca.pem" \
    --cert "$state/saes/$1.pem" --key "$state/saes/$1.key" "$2"
}

drawn=$(as alice-app "$alice/key?remoteSystemID=bob")
id=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["keyId"])' <<< "$drawn")
fetched=$(as bob-app "$bob/key/$id?remoteSystemID=alice")
[[ $drawn == "$fetched" ]]
echo "Alice and Bob both have key $id."
