"""A container's health check. It runs often, so it imports only the standard library."""

import json
import socket
import ssl
from pathlib import Path


def is_healthy(folder: Path) -> bool:
    config = json.loads((folder / "service.json").read_bytes())
    connection = socket.create_connection(("127.0.0.1", config["port"]), timeout=5)
    if "token" not in config:  # all but the manager speak mutual TLS
        context = ssl.create_default_context(cafile=folder / "ca.pem")
        context.check_hostname = False  # the port is this container's own
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
        connection = context.wrap_socket(connection, server_hostname="self.qkdnet.internal")
    with connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        return connection.recv(1024).startswith(b"HTTP/1.1 200")
