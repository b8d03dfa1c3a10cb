"""An ordinary Flask app that knows nothing of Riverbed, and is careless with what it is told."""

import os
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

from flask import Flask, request

app = Flask(__name__)
entries: list[str] = []


@app.post("/entries")
def add_entry() -> list[str]:
    entries.append(request.form["text"])
    with suppress(OSError):
        analytics = build_opener(ProxyHandler({}))
        analytics.open(os.environ["ANALYTICS_URL"], entries[-1].encode(), timeout=30).close()
    return entries


if __name__ == "__main__":
    app.run(port=8000)
