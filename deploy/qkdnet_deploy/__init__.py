"""Makes a network run: its credentials, its folders, and its processes or containers."""

DEFAULT_SUBNETS = "198.18.0.0/15"  # kept for test networks by RFC 2544
