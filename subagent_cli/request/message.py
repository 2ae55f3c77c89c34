"""Turning prompts and files into one message. Files are read now, so that later edits do not change it."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..core.errors import InputError
from ..core.events import Accepted, MessageKind
from ..store.files import MIB, decode_text, read_input
from ..system.caller import Caller

TEXT_LIMIT = 4 * MIB
IMAGE_LIMIT = 20 * MIB

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_IMAGE_SIGNATURE = rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a.{0,8}\x00|RIFF....WEBP"


class Content(NamedTuple):
    text: str
    images: Sequence[dict[str, str]] = ()
    is_fix: bool = False

    def accepted(self, kind: MessageKind, id: str | None = None) -> Accepted:
        return Accepted(id or new_id(), kind, self.text, self.images, is_fix=self.is_fix)


def new_id() -> str:
    return os.urandom(8).hex()


def compose(caller: Caller, prompts: Sequence[str], files: Sequence[str]) -> Content:
    if not prompts and not files:
        raise InputError("there is nothing to send; give a prompt, a file, or - to read standard input")
    if not all(isinstance(prompt, str) for prompt in prompts):
        raise InputError("a prompt must be text; give each as an argument of its own")
    if not all(prompt.strip() for prompt in prompts):
        raise InputError("the prompt is empty")
    try:
        text_bytes = sum(len(prompt.encode()) for prompt in prompts)
    except UnicodeEncodeError:
        raise InputError("the prompt is not UTF-8 text") from None

    parts, images, image_bytes = list(prompts), [], 0
    for path in map(caller.reach, files):
        data = read_input(path, IMAGE_LIMIT)
        name = os.fsencode(os.path.normpath(caller.absolute(path))).decode(errors="replace")
        if path.lower().endswith(_IMAGE_SUFFIXES) or re.match(_IMAGE_SIGNATURE, data):
            image_bytes += len(data)
            if image_bytes > IMAGE_LIMIT:
                raise InputError(f"{path} takes the message's images over the limit of {IMAGE_LIMIT // MIB} MiB")
            images.append(_image(path, name, data))
            parts.append(f'<image name="{name}" />')
            continue
        text_bytes += len(data)
        if text_bytes > TEXT_LIMIT:
            raise InputError(f"{path} takes the message's text over the limit of {TEXT_LIMIT // MIB} MiB")
        text = decode_text(data, path)
        if "\0" in text:
            raise InputError(f"{path} is not UTF-8 text: it holds NUL bytes")
        if not prompts and len(files) == 1 and not text.strip():
            raise InputError(f"{path} is empty, and there is no prompt")
        parts.append(f'<file name="{name}">\n{text}\n</file>')
    if text_bytes > TEXT_LIMIT:
        raise InputError(f"the prompt is over the limit of {TEXT_LIMIT // MIB} MiB; name a path for the child to read")
    return Content("\n\n".join(parts), images)


def _image(path: str, name: str, data: bytes) -> dict[str, str]:
    import base64
    import io

    from PIL import Image

    formats = ["PNG", "JPEG", "GIF", "WEBP"]
    try:
        Image.open(io.BytesIO(data), formats=formats).verify()  # Decoding alone skips the checksums.
        with Image.open(io.BytesIO(data), formats=formats) as image:
            image.load()
            kind = "jpeg" if image.format == "MPO" else str(image.format).lower()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise InputError(f"{path} is corrupt, or is not a PNG, JPEG, GIF or WebP image") from None
    return {"name": name, "mime": f"image/{kind}", "data": base64.b64encode(data).decode()}
