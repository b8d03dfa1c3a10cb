"""After a crash PostgreSQL listens before it has recovered, so gunicorn waits for it."""

import subprocess


def on_starting(_arbiter: object) -> None:
    subprocess.run(["./database", "wait"], check=True)
