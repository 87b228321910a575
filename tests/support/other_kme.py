"""A stand-in for another vendor's KME, with the liberties that ETSI GS QKD 014 leaves it."""

import base64
import contextlib
import http.server
import json
import os
import ssl
import threading
import time
import uuid
from dataclasses import dataclass, field

COUNTS = ("stored_key_count", "max_key_count", "max_key_per_request", "max_SAE_ID_count")


@dataclass
class Vendor:
    min_key_size: int = 8
    has_blank_status: bool = False
    has_status: bool = True
    when_empty: int | None = None
    lag_seconds: float = 0.0
    keys: dict = field(default_factory=dict)

    def answer(self, call, request):
        if call == "status":
            return (200, self._status()) if self.has_status else (401, None)
        if call == "enc_keys":
            size = request.get("size", max(256, self.min_key_size))
            if size < self.min_key_size or self.when_empty:
                return self.when_empty or 400, {"message": "no", "details": [{"why": "no\nkey"}]}
            ids = [str(uuid.uuid4()) for _ in range(request["number"])]
            due = time.monotonic() + self.lag_seconds
            self.keys |= {key_id: (os.urandom(-(-size // 8)), due) for key_id in ids}
            return 200, _container({key_id: self.keys[key_id] for key_id in ids})
        ids = [entry["key_ID"] for entry in request["key_IDs"]]
        if not all(i in self.keys and self.keys[i][1] <= time.monotonic() for i in ids):
            return 404, None
        return 200, _container({key_id: self.keys.pop(key_id) for key_id in ids})

    def _status(self):
        sizes = {"key_size": 512, "min_key_size": self.min_key_size, "max_key_size": 1024}
        numbers = dict.fromkeys(COUNTS, 10) | sizes
        names = ("source_KME_ID", "target_KME_ID", "master_SAE_ID", "slave_SAE_ID")
        blank = dict.fromkeys(numbers, 0) if self.has_blank_status else {}
        return dict.fromkeys(names, "a name") | numbers | blank


def _container(keys):
    encoded = {key_id: base64.encodebytes(value).decode() for key_id, (value, _) in keys.items()}
    return {"keys": [{"key_ID": key_id, "key": text} for key_id, text in encoded.items()]}


@contextlib.contextmanager
def serving(vendor, lab):
    """Its certificate has its ID and no address. It gives a key client's arguments."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            status, content = vendor.answer(self.path.rpartition("/")[2], request)
            body = json.dumps(content).encode() if content else b""
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_verify_locations(lab.joined("cas.pem", "root.pem", "issuing.pem"))
    context.load_cert_chain(*lab.issue("kme", "/CN=KME-1").values())
    context.verify_mode = ssl.CERT_REQUIRED
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        trust = {"ca": lab / "issuing.pem", "kme_name": "KME-1"}
        yield {
            "url": f"https://127.0.0.1:{server.server_port}",
            **lab.issue("sae", "/CN=sae"),
            **trust,
        }
        server.shutdown()
