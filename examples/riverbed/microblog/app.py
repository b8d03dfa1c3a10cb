"""A microblog on Flask and SQLite. It knows nothing of Riverbed.

People read each other's posts, so their policies need AGGREGATION: True.
"""

import os
import secrets
import sqlite3
from pathlib import Path

from flask import Flask, abort, g, redirect, render_template_string, request, session
from werkzeug.security import check_password_hash, generate_password_hash
from werkzeug.wrappers import Response

DATA = Path(os.environ.get("DATA", "data"))
SCHEMA = """
CREATE TABLE IF NOT EXISTS people (name TEXT PRIMARY KEY, password TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS follows (reader TEXT, author TEXT, PRIMARY KEY (reader, author));
CREATE TABLE IF NOT EXISTS posts (id INTEGER PRIMARY KEY, author TEXT NOT NULL, text TEXT NOT NULL);
"""
TIMELINE = """
SELECT author, text FROM posts
WHERE :me IS NULL OR author = :me OR author IN (SELECT author FROM follows WHERE reader = :me)
ORDER BY id DESC LIMIT 30
"""
PAGE = """<!doctype html><title>Microblog</title><h1>Microblog</h1>
{% if me %}
<form method="post" action="/post"><input name="text" required> <button>Post</button></form>
<form method="post" action="/follow"><input name="author" required> <button>Follow</button></form>
{% else %}
<form method="post" action="/login">
  <input name="name" placeholder="name" required>
  <input name="password" type="password" placeholder="password" required>
  <button>Sign in or join</button>
</form>
{% endif %}
{% for author, text in posts %}<p><b>{{ author }}</b> {{ text }}</p>{% endfor %}
"""

app = Flask(__name__)
app.config["SESSION_COOKIE_SAMESITE"] = "Lax"


def database() -> sqlite3.Connection:
    if "database" not in g:
        g.database = sqlite3.connect(DATA / "microblog.db", isolation_level=None)
    return g.database


@app.teardown_appcontext
def close_database(_error: object) -> None:
    if "database" in g:
        g.database.close()


def signed_in() -> str:
    return session.get("name") or abort(401)


@app.get("/")
def timeline() -> str:
    me = session.get("name")
    posts = database().execute(TIMELINE, {"me": me}).fetchall()
    return render_template_string(PAGE, me=me, posts=posts)


@app.post("/login")
def login() -> Response:
    name, password = request.form["name"], request.form["password"]
    known = database().execute("SELECT password FROM people WHERE name = ?", [name]).fetchone()
    if known is None:
        # Debian's PyPy has no scrypt, which is the default.
        hashed = generate_password_hash(password, "pbkdf2")
        database().execute("INSERT INTO people VALUES (?, ?)", [name, hashed])
    elif not check_password_hash(known[0], password):
        abort(403)
    session["name"] = name
    return redirect("/")


@app.post("/post")
def post() -> Response:
    row = [signed_in(), request.form["text"]]
    database().execute("INSERT INTO posts (author, text) VALUES (?, ?)", row)
    return redirect("/")


@app.post("/follow")
def follow() -> Response:
    row = [signed_in(), request.form["author"]]
    database().execute("INSERT OR IGNORE INTO follows VALUES (?, ?)", row)
    return redirect("/")


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    if not (DATA / "secret").exists():
        (DATA / "secret").write_text(secrets.token_hex())
    app.secret_key = (DATA / "secret").read_text()
    with app.app_context():
        database().executescript(SCHEMA)
    app.run(port=int(os.environ.get("PORT", "8000")))
