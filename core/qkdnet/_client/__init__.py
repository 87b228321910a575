"""The ETSI GS QKD 014 client. `qkdnet` exports its public names."""
