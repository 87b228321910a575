"""Turns an operator's tables, or a graph file, into a network file."""
