"""Serve a folder of wheels on loopback as PyTorch's index does: `torch_index.py FOLDER`. Prints its address.

Like the original it is HTML alone, has each wheel's metadata as a file (PEP 658), and answers 403 for all
that it lacks, pip and build back ends included.
"""

import hashlib
import re
import sys
import zipfile
from collections import defaultdict
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

INDEX = "/whl/cpu"


def site(folder: Path) -> dict[str, bytes]:
    """What each path holds."""
    files: dict[str, bytes] = defaultdict(bytes)
    for wheel in folder.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            (inside,) = (name for name in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", name))
            metadata = archive.read(inside)
        path, content = f"/whl/{wheel.name}", wheel.read_bytes()
        files[path], files[f"{path}.metadata"] = content, metadata
        project = re.sub(r"[_.]+", "-", wheel.name.partition("-")[0]).lower()
        files[f"{INDEX}/{project}/"] += (
            f'<a href="{quote(path)}#{_digest(content)}" data-dist-info-metadata="{_digest(metadata)}" '
            f'data-core-metadata="{_digest(metadata)}">{wheel.name}</a><br/>\n'
        ).encode()
    return dict(files)


def _digest(content: bytes) -> str:
    return f"sha256={hashlib.sha256(content).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    timeout = 300

    def __init__(self, files: dict[str, bytes], *arguments: Any) -> None:
        self._files = files
        super().__init__(*arguments)

    def do_GET(self) -> None:
        if (content := self._files.get(unquote(self.path))) is None:
            return self.send_error(HTTPStatus.FORBIDDEN)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "binary/octet-stream")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, site(Path(sys.argv[1])))) as server:
        sys.stdout.write(f"http://127.0.0.1:{server.server_port}{INDEX}\n")
        sys.stdout.flush()
        server.serve_forever()
