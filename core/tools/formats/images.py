"""Images in a format and a size that every service takes. Pillow is loaded with this module, on first use."""

import base64
import io
import warnings
import zlib

from PIL import ExifTags, ImageOps
from PIL import Image as Pillow

from sluice.providers.messages import Image

MAX_EDGE = 2000  # Pixels. Anthropic takes no more once a request has over 20 images.
IMAGE_BYTES = 2**20  # Anthropic takes 32 MB in a request, and each request repeats the images before it.
MAX_PIXELS = 120_000_000
MAX_EXTRAS = 1000  # Chunks of a PNG that are checked before its pixels.
_SENT_AS_THEY_ARE = "PNG", "JPEG", "GIF", "WEBP"
_FORMATS = *_SENT_AS_THEY_ARE, "BMP", "TIFF", "AVIF"
_PNG = b"\x89PNG\r\n\x1a\n"

warnings.filterwarnings("ignore", module="PIL")  # They would be written over the screen.


def fitted(data: bytes) -> tuple[str, Image]:
    """A description, and the image. Raises `ValueError` with the reason."""
    data = _without_damaged_extras(data) if data.startswith(_PNG) else data
    try:
        with Pillow.open(io.BytesIO(data), formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Pillow.DecompressionBombError
            return _fitted(picture, data)
    except Pillow.DecompressionBombError as error:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's decoders raise errors of many types.
        raise ValueError("it is damaged or incomplete") from error


def _without_damaged_extras(png: bytes) -> bytes:
    """Viewers pass over an optional chunk with a wrong checksum, such as a colour profile. Pillow refuses the file."""
    kept, start = [_PNG], len(_PNG)
    while png[start + 4 : start + 8] not in (b"", b"IDAT") and len(kept) < MAX_EXTRAS:
        chunk = png[start : start + 12 + int.from_bytes(png[start : start + 4])]
        is_damaged = chunk[4:5].islower() and zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:])
        kept.append(b"" if is_damaged else chunk)
        start += len(chunk)
    return b"".join([*kept, png[start:]])


def _fitted(picture: Pillow.Image, data: bytes) -> tuple[str, Image]:
    kind, (width, height) = picture.format or "", picture.size
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)  # Phones store a photo as the sensor lay.
    has_frames = getattr(picture, "is_animated", False)
    is_small = max(width, height) <= MAX_EDGE and len(data) <= IMAGE_BYTES
    if is_small and kind in _SENT_AS_THEY_ARE and orientation == 1 and not has_frames and picture.mode != "CMYK":
        picture.load()  # A service refuses the whole request over a damaged image.
    else:
        picture.draft(None, (MAX_EDGE, MAX_EDGE))  # A large JPEG is then decoded at a fraction of its size.
        picture = ImageOps.exif_transpose(_shrunk(_in_colour(picture), MAX_EDGE))
        kind, data, picture = _encoded(picture, is_photo=kind in ("JPEG", "MPO"))
    if orientation in (5, 6, 7, 8):
        width, height = height, width
    scaled = f", scaled to {picture.width}×{picture.height}" if picture.size != (width, height) else ""
    first = " Only its first frame is shown." if has_frames and kind == "PNG" else ""
    image = Image(f"image/{kind.lower()}", base64.b64encode(data).decode())
    return f"An image of {width}×{height} pixels{scaled}.{first}", image


def _in_colour(picture: Pillow.Image) -> Pillow.Image:
    if picture.mode.startswith("I;16"):  # `convert` would clip these values, and leave the image white.
        picture = picture.convert("I").point(lambda value: value * (1 / 256))
    return picture.convert("RGBA" if picture.has_transparency_data else "RGB")


def _shrunk(picture: Pillow.Image, edge: int) -> Pillow.Image:
    """Pillow's own `thumbnail` can leave a thin image without a row."""
    scale = min(edge / max(picture.size), 1)
    width, height = (max(round(side * scale), 1) for side in picture.size)
    return picture.resize((width, height), reducing_gap=2)


def _encoded(picture: Pillow.Image, *, is_photo: bool) -> tuple[str, bytes, Pillow.Image]:
    """As PNG, which keeps text sharp, unless that is too large. The picture is shrunk if nothing else helps."""
    if not is_photo and len(data := _saved(picture, "PNG")) <= IMAGE_BYTES:
        return "PNG", data, picture
    while True:
        opaque = Pillow.new("RGB", picture.size, "white")
        opaque.paste(picture, mask=picture if picture.mode == "RGBA" else None)
        if len(data := _saved(opaque, "JPEG", quality=85)) <= IMAGE_BYTES:
            return "JPEG", data, picture
        picture = _shrunk(picture, max(picture.size) * 3 // 4)


def _saved(picture: Pillow.Image, kind: str, **options: int) -> bytes:
    picture.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()
