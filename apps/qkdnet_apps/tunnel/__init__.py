"""Carries TCP over TLS 1.3, keyed by ML-KEM and QKD together (Rubio García et al.)."""
