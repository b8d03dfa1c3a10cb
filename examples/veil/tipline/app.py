"""A newsroom's tip line: an ordinary Flask app that knows nothing of Veil.

    flask --app examples/veil/tipline/app.py run
    hushkit veil preview http://127.0.0.1:5000 --name tips.example --mode gateway

It keeps tips in memory, so it is a sample and no place for real ones.
"""

import hashlib
import secrets
from collections import defaultdict
from dataclasses import dataclass

from flask import Flask, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

app = Flask(__name__)
app.config.update(SECRET_KEY=secrets.token_hex(), MAX_CONTENT_LENGTH=16 << 20)
SHORTEST_CODE_NAME = 8


@dataclass
class Tip:
    topic: str
    text: str
    file_name: str | None
    file_hash: str | None


tips: defaultdict[str, list[Tip]] = defaultdict(list)
drafts: dict[str, str] = {}


@app.before_request
def guard() -> ResponseReturnValue | None:
    token = session.setdefault("token", secrets.token_hex(16))
    given = request.form.get("token") or request.headers.get("X-CSRF-Token", "")
    if request.method not in ("GET", "HEAD") and not secrets.compare_digest(given, token):
        abort(403)
    if "source" not in session and request.endpoint not in ("welcome", "advice", "static"):
        return redirect(url_for("welcome"))
    return None


@app.route("/", methods=["GET", "POST"])
def welcome() -> ResponseReturnValue:
    if request.method == "POST":
        if len(request.form["code_name"]) < SHORTEST_CODE_NAME:
            flash(f"A code name needs at least {SHORTEST_CODE_NAME} characters.")
            return render_template("welcome.html"), 422
        session["source"] = request.form["code_name"]
        return redirect(url_for("desk"))
    return render_template("welcome.html")


@app.get("/advice")
def advice() -> str:
    return render_template("advice.html")


@app.route("/desk", methods=["GET", "POST"])
def desk() -> ResponseReturnValue:
    source = session["source"]
    if request.method == "POST":
        file = request.files.get("document")
        name, digest = (
            (file.filename, hashlib.sha256(file.read()).hexdigest()) if file else (None, None)
        )
        tips[source].append(Tip(request.form["topic"], request.form["text"], name, digest))
        drafts.pop(source, None)
        flash("Thank you. A reporter will read your tip.")
        return redirect(url_for("desk"))
    return render_template("desk.html", tips=tips[source], draft=drafts.get(source, ""))


@app.put("/api/draft")
def save_draft() -> ResponseReturnValue:
    text = drafts[session["source"]] = str(request.get_json()["text"])
    return {"words": len(text.split())}


@app.post("/leave")
def leave() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for("welcome"))
