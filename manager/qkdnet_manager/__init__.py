"""The manager: control API, round records and dashboard. Private to qkdnet."""
