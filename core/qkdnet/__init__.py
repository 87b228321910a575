"""An emulator for quantum key distribution networks.

The names in `__all__` are the public API. Every module that starts with an underscore is private.
"""

from qkdnet._network.model import Link, Network
from qkdnet._network.problems import SettingsError
from qkdnet._network.reading import load_network

__all__ = ["Link", "Network", "SettingsError", "load_network"]
