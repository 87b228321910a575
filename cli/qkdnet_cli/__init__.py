"""The `qkdnet` command. Its modules are private to qkdnet."""
