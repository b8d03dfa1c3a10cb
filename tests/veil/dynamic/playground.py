"""A site that tells its server what is done to it."""

import json
import re

from flask import Flask, redirect, request

from tests.support.waiting import wait_until
from tests.veil.dynamic.serving import FIXTURES

PAGE = (FIXTURES / "playground.html").read_text()
LAMP = (350, 50)
RED, GREEN, BLUE, BLACK = (255, 0, 0), (0, 255, 0), (0, 0, 255), (0, 0, 0)
_ROWS = re.findall(r' id="(\w+)"', PAGE)


def place_of(name, x=100):
    return x, 40 * _ROWS.index(name) + 20


def is_near(colour, wanted):
    return all(abs(a - b) < 24 for a, b in zip(colour, wanted, strict=False))


class Playground(Flask):
    def __init__(self):
        super().__init__("playground")
        self.notes, self.asked = [], []
        self.before_request(lambda: self.asked.append(request.path))
        self.pages = {"": PAGE, "second": "<!doctype html><body bgcolor=#00ff00>second"}
        self.add_url_rule("/note", "note", self._note, methods=["POST"])
        self.add_url_rule("/redirect", "redirect", lambda: redirect(request.args["to"]))
        self.add_url_rule("/", "home", lambda: PAGE)
        self.add_url_rule("/<name>", "page", lambda name: self.pages.get(name, ("none", 404)))

    def _note(self):
        self.notes.append(json.loads(request.data))
        return ""

    def expect(self, *note):
        try:
            wait_until(lambda: list(note) in self.notes, timeout=40)
        except AssertionError:
            raise AssertionError(f"{note} is not among {self.notes}") from None
        self.notes.remove(list(note))
