# yaml-language-server: $schema=../schemas/network.schema.json
# Three cities in a line. Keys between the outer two are relayed by the middle one, unread.
nodes:
  madrid: {saes: [madrid-app]}
  toledo:
  ciudad-real: {saes: [ciudad-real-app]}
links:
  - &span {between: [madrid, toledo], length_km: 70, block_bits: 2e5, device: {pulse_rate_hz: 2e8}}
  - {<<: *span, between: [toledo, ciudad-real]}
