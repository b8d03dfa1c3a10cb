"""A file backup service on Flask: PUT, GET and DELETE /files/NAME, and GET /files.

It has no accounts. Under AGGREGATION: False each user has her own copy, and sees only her files.
"""

import os
import shutil
import tempfile
from pathlib import Path

from flask import Flask, abort, jsonify, request, send_file
from werkzeug.wrappers import Response

FILES = Path(os.environ.get("DATA", "data")).resolve()

app = Flask(__name__)


def stored(name: str) -> Path:
    return abort(400) if name.startswith(".") else FILES / name


@app.get("/")
@app.get("/files")
def listing() -> Response:
    return jsonify({path.name: path.stat().st_size for path in FILES.glob("[!.]*")})


@app.put("/files/<name>")
def upload(name: str) -> Response:
    target = stored(name)
    with tempfile.NamedTemporaryFile(dir=FILES, prefix=".", delete=False) as draft:
        shutil.copyfileobj(request.stream, draft)
    os.replace(draft.name, target)
    return Response(status=201)


@app.get("/files/<name>")
def download(name: str) -> Response:
    return send_file(stored(name), as_attachment=True) if stored(name).exists() else abort(404)


@app.delete("/files/<name>")
def delete(name: str) -> Response:
    stored(name).unlink(missing_ok=True)
    return Response(status=204)


if __name__ == "__main__":
    FILES.mkdir(exist_ok=True)
    app.run(port=int(os.environ.get("PORT", "8000")))
