"""Renders a network for container platforms."""
