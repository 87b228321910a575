# yaml-language-server: $schema=../schemas/network.schema.json
# A signer and two verifiers, each pair with a link of its own. qds.sh uses it.
nodes:
  alice: {saes: [alice-app]}
  bob: {saes: [bob-app]}
  charlie: {saes: [charlie-app]}
links:
  - &short {between: [alice, bob], length_km: 10, block_bits: 300000, device: {pulse_rate_hz: 2e7}}
  - {<<: *short, between: [alice, charlie]}
  - {<<: *short, between: [bob, charlie]}
