"""The quantum channel service: fibre, detectors and the eavesdropper. Private to qkdnet."""
