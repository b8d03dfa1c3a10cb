"""Cut audio and video into segments, so that a page can play and seek without the whole file.

FFmpeg's DASH writer only puts the same packets into other containers. No browser streams the bare
samples of a WAV file, so those are first packed as FLAC, which loses nothing.
"""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hushkit.common.errors import UsageError
from hushkit.common.host.requirements import require_module
from hushkit.common.host.scratch import scratch_folder
from hushkit.veil.compiler.sources import UNKNOWN_TYPE, File, UnavailableError
from hushkit.veil.formats.root import PLAYLIST

_SMALLEST_STREAMED = 1 << 20
_CONTAINERS = "mov,mp4,m4a,matroska,webm,ogg,mp3,aac,flac"
_FLAC_FORMATS = {"pcm_u8": "s16", "pcm_s16le": "s16", "pcm_s24le": "s32"}
_MP3 = ("mp4a.69", "mp4a.6b", "mp4a.40.34")
_SETTINGS = {
    "seg_duration": "4",
    # The same file must give the same segments, or each publish would upload them again.
    "fflags": "+bitexact",
    "init_seg_name": "$RepresentationID$-0",
    "media_seg_name": "$RepresentationID$-$Number$",
}


def is_worth_streaming(file: File) -> bool:
    return file.type.startswith(("audio/", "video/")) and len(file.content) >= _SMALLEST_STREAMED


def segmented(content: bytes, folder_url: str) -> dict[str, File]:
    """`playlist`, and the segments that it names under `folder_url`."""
    try:
        av = require_module("av", extra="media")
    except UsageError as error:
        raise UnavailableError(error.message) from error
    with scratch_folder() as folder:
        try:
            _write_dash(
                av,
                _as_flac(av, content) if content[8:12] == b"WAVE" else content,
                folder / "all.mpd",
            )
        except (av.FFmpegError, ValueError, IndexError) as error:
            raise UnavailableError("its format cannot be cut into segments") from error
        tracks = list(_tracks(ElementTree.parse(folder / "all.mpd").getroot(), folder_url))
        files = {
            path.name: File(path.read_bytes(), UNKNOWN_TYPE) for path in sorted(folder.glob("*-*"))
        }
    if not tracks or not all(track["ends"] for track in tracks):
        raise UnavailableError("it holds no sound or picture")
    return files | {"playlist": File(json.dumps(tracks).encode(), PLAYLIST)}


def _as_flac(av: Any, wave: bytes) -> bytes:
    packed = io.BytesIO()
    with av.open(io.BytesIO(wave), format="wav") as source, av.open(packed, "w", "flac") as target:
        sound = source.streams.audio[0]
        if sound.codec_context.name not in _FLAC_FORMATS or sound.channels > 2:
            raise ValueError("FLAC would change it")
        layout = "mono" if sound.channels == 1 else "stereo"
        form = _FLAC_FORMATS[sound.codec_context.name]
        stream = target.add_stream("flac", sound.rate, layout=layout, format=form)
        for frame in source.decode(sound):
            target.mux(stream.encode(frame))
        target.mux(stream.encode())
    return packed.getvalue()


def _write_dash(av: Any, content: bytes, manifest: Path) -> None:
    # Other formats are lists of further files, which FFmpeg would open.
    reading = {"container_options": {"format_whitelist": _CONTAINERS}}
    with (
        av.open(io.BytesIO(content), **reading) as source,
        av.open(str(manifest), "w", "dash", _SETTINGS) as target,
    ):
        moving = [
            s
            for s in source.streams.video
            if not s.disposition & av.stream.Disposition.attached_pic
        ]
        chosen = [*moving[:1], *source.streams.audio[:1]]
        copies = {stream.index: target.add_stream_from_template(stream) for stream in chosen}
        for packet in source.demux(chosen):
            if packet.size:
                packet.stream = copies[packet.stream.index]
                target.mux(packet)


def _tracks(manifest: ElementTree.Element, folder_url: str) -> Iterator[dict[str, Any]]:
    for track in manifest.iterfind(".//{*}Representation"):
        ends, clock = [], 0
        for template in track.iterfind("{*}SegmentTemplate"):
            for run in template.iterfind(".//{*}S"):
                clock = int(run.get("t", clock))
                for _ in range(int(run.get("r", 0)) + 1):
                    clock += int(run.attrib["d"])
                    ends.append(clock / int(template.attrib["timescale"]))
        types = [f'{track.attrib["mimeType"]}; codecs="{track.attrib["codecs"]}"']
        if track.attrib["codecs"].lower() in _MP3:
            # Firefox takes it under this name, and Chromium only without the container.
            types = ['audio/mp4; codecs="mp3"', "audio/mpeg"]
        yield {"types": types, "prefix": f"{folder_url}{track.attrib['id']}-", "ends": ends}
