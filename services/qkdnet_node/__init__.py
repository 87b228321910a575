"""A QKD node: it runs its links over HTTP and serves their keys. Private to qkdnet."""
