"""Applications that use keys. They reach a node only through ETSI GS QKD 014."""
