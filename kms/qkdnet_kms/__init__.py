"""Key pools, their stores, and ETSI GS QKD 014. Private to qkdnet."""
