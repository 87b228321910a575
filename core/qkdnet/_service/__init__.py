"""Plumbing that the services share: configuration, TLS, serving, errors and records."""
