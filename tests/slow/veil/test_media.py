"""Audio and video play, seek and end while most of their bytes have not been sent."""

import io
import json
from types import SimpleNamespace

import av
import numpy as np
import pytest

from hushkit import veil
from tests.veil.browsing import browser_for, until, visit, write_site

SECONDS = 120


def film(container, codec, **options):
    stream, noise = io.BytesIO(), np.random.default_rng(1)
    with av.open(stream, "w", container) as file:
        shape = {"width": 160, "height": 120, "gop_size": 4, "bit_rate": 200_000}
        video = file.add_stream(codec, 2, options, thread_count=1, **shape)
        audio = file.add_stream("libopus", 48_000, {"compression_level": "0"}, layout="mono")
        for number in range(2 * SECONDS):
            frame = av.VideoFrame.from_ndarray(noise.integers(0, 256, (120, 160, 3), "u1"))
            sound = av.AudioFrame.from_ndarray(np.zeros((1, 24_000), "i2"), layout="mono")
            frame.pts, sound.pts, sound.sample_rate = number, 24_000 * number, 48_000
            file.mux([*video.encode(frame), *audio.encode(sound)])
        file.mux([*video.encode(), *audio.encode()])
    return stream.getvalue()


def silent_film():
    """At a usual rate, since WebKit takes the time between slower frames for gaps."""
    stream, noise = io.BytesIO(), np.random.default_rng(1)
    with av.open(stream, "w", "webm") as file:
        shape = {"width": 32, "height": 32, "gop_size": 25, "bit_rate": 200_000}
        video = file.add_stream("libvpx", 25, {"deadline": "realtime"}, thread_count=1, **shape)
        for number in range(25 * SECONDS):
            frame = av.VideoFrame.from_ndarray(noise.integers(0, 256, (32, 32, 3), "u1"))
            frame.pts = number
            file.mux(video.encode(frame))
        file.mux(video.encode())
    return stream.getvalue()


def song(container, codec):
    stream, noise = io.BytesIO(), np.random.default_rng(1)
    with av.open(stream, "w", container) as file:
        audio = file.add_stream(codec, 48_000, layout="mono", bit_rate=128_000)
        for second in range(SECONDS):
            samples = noise.integers(-9999, 9999, (1, 48_000), "i2")
            sound = av.AudioFrame.from_ndarray(samples, layout="mono")
            sound.pts, sound.sample_rate = 48_000 * second, 48_000
            file.mux(audio.encode(sound))
        file.mux(audio.encode())
    return stream.getvalue()


PLAYERS = {
    "a.webm": "<video id=player muted src=a.webm></video>",
    "a.mp4": "<video id=player muted><source src=a.mp4></video>",
    "a.mp3": "<script>player = Object.assign(new Audio('a.mp3'), {muted: true})</script>",
    "a.ogg": "<audio id=player muted controls preload=none src=a.ogg></audio>",
    "a.wav": "<audio id=player muted src=a.wav></audio>",
}
# It has only the managed source. WebKitGTK streams no Opus without further plug-ins.
IPHONE = "<script>delete MediaSource</script><p>Press me<video id=player muted src=silent.webm>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    files = {
        "a.webm": film("webm", "libvpx", deadline="realtime"),
        "a.mp4": film("mp4", "libx264", preset="ultrafast"),
        "a.mp3": song("mp3", "libmp3lame"),
        "a.ogg": song("ogg", "libopus"),
        "a.wav": song("wav", "pcm_s16le"),
        "iphone.html": IPHONE,
        "silent.webm": silent_film(),
        "broken.mp4": bytes(2 << 20),
        "index.html": "<!doctype html><video id=player src=a.webm#t=30></video>",
    }
    pages = {f"{name}.html": f"<!doctype html><p>Press me{tag}" for name, tag in PLAYERS.items()}
    folder = write_site(tmp_path_factory.mktemp("site"), files | pages)
    compiled = veil.compile_site(folder, name="a.example")
    with veil.preview(compiled) as url:
        yield SimpleNamespace(url=url, files=files, folder=folder, compiled=compiled)


@pytest.fixture(scope="module")
def page(request, site, tmp_path_factory):
    with browser_for(request.param, tmp_path_factory.mktemp("home"), site.url) as page:
        yield page


# Firefox decodes H.264 only with the system's FFmpeg, which the tests do not install.
CASES = [(browser, name) for browser in ("chromium", "firefox") for name in PLAYERS]
CASES.remove(("firefox", "a.mp4"))
CASES.append(("webkit", "iphone"))


@pytest.mark.parametrize(("page", "name"), CASES, indirect=["page"], scope="module")
def test_a_recording_plays_and_seeks_before_it_is_whole(site, page, name):
    fetched = """return performance.getEntriesByName(location + "v1/b")
        .reduce((sum, entry) => sum + entry.encodedBodySize, 0)"""
    visitor = visit(page, site.url, f"a.example/{name}.html")
    page.click(page.find("p"))
    page.run("player.play()")
    until(page, f"player.currentTime > 0.3 && Math.round(player.duration) === {SECONDS}")
    page.run(f"player.currentTime = {SECONDS - 1.5}")
    until(page, "player.ended")
    page.run("player.currentTime = 60; player.play()")
    until(page, "player.currentTime > 60.3 && player.currentTime < 100")
    page.run("player.pause()")
    assert visitor.in_shell(fetched) < 0.7 * len(site.files.get(name) or site.files["silent.webm"])


@pytest.mark.parametrize("page", ["chromium"], indirect=True)
def test_an_address_names_a_time_or_the_recording_itself(site, page):
    visit(page, site.url, "a.example")
    until(page, "player.currentTime === 30 && player.readyState > 1")
    size = "return fetch('a.mp4').then((reply) => reply.blob()).then(({size}) => size)"
    assert page.run(size) == len(site.files["a.mp4"])
    visit(page, site.url, "a.example/a.mp4")
    until(page, "document.querySelector('video').videoWidth === 160")


def test_segments_are_the_same_each_time_and_a_damaged_file_is_reported(site):
    assert veil.compile_site(site.folder, name="a.example")._root == site.compiled._root
    entries = site.compiled._root.entries
    playlist = json.loads(site.compiled._objects[entries[entries["/a.mp4"].playlist].hash])
    assert [sorted(track) for track in playlist] == [["ends", "prefix", "types"]] * 2
    (finding,) = site.compiled.findings
    assert finding.file == "broken.mp4" and "only once it is whole" in finding.reason
