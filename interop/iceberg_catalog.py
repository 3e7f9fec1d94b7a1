"""A REST catalog on loopback, which serves for reading what a PyIceberg catalog holds."""

import contextlib
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchTableError

CLIENT, SECRET, TOKEN, WAREHOUSE = "client", "rest-s3cret", "rest-t0ken", "main warehouse"


@contextlib.contextmanager
def rest_catalog(catalog: Catalog, vended: dict[str, str]) -> Iterator[str]:
    """Yields the server's URI. It wants OAuth, a warehouse and a prefix, and vends a store's credentials."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status: int, body: dict[str, Any]) -> None:
            data = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def refuse(self, status: int, message: str) -> None:
            self.reply(status, {"error": {"message": message, "type": "Exception", "code": status}})

        def do_POST(self) -> None:
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            if self.path == "/api/v1/oauth/tokens" and (form["client_id"], form["client_secret"]) == ([CLIENT], [SECRET]):
                self.reply(200, {"access_token": TOKEN, "token_type": "bearer", "expires_in": 3600})
            else:
                self.reply(401, {"error": "invalid_client"})

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            match [unquote(part) for part in url.path.split("/")[1:]]:
                case _ if self.headers["Authorization"] != f"Bearer {TOKEN}":
                    self.refuse(401, "who is there?")
                case ["api", "v1", "config"] if parse_qs(url.query).get("warehouse") == [WAREHOUSE]:
                    self.reply(200, {"defaults": {}, "overrides": {"prefix": "w1"}})
                case ["api", "v1", "w1", "namespaces", namespace, "tables", name]:
                    try:
                        table = catalog.load_table((*namespace.split("\x1f"), name))
                    except NoSuchTableError:
                        return self.refuse(404, "no such table")
                    with table.io.new_input(table.metadata_location).open() as file:
                        metadata = json.loads(file.read())
                    self.reply(200, {"metadata-location": table.metadata_location, "metadata": metadata, "config": vended})
                case _:
                    self.refuse(404, "no such route")

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/api"
        finally:
            server.shutdown()
