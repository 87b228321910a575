"""Keeps a VPN's pre-shared key changing, with a daemon at each end. See docs/vpn.md."""
