"""Routing and trusted relay. docs/relay.md describes the protocol."""
