"""Images, PDFs and notebooks for tests."""

import base64
import io
import json
import zlib

from PIL import Image


def picture(kind="PNG", size=(8, 6), mode="RGB", colour="red", **options):
    Image.new(mode, size, colour).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def opened(image):
    """What a service would find in an image of a message."""
    found = Image.open(io.BytesIO(base64.b64decode(image.base64)))
    assert found.get_format_mimetype() == image.media_type
    return found


def pdf(*pages, filled_in=""):
    """Each page has one line of text, compressed and in hexadecimal, so that the file has no byte beyond ASCII.

    `filled_in` is the value of a form's field on each page.
    """
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {'/AcroForm << /Fields [] >>' if filled_in else ''}>>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for text in pages:
        stream = zlib.compress(f"BT /F 12 Tf 72 720 Td ({text}) Tj ET".encode("cp1252")).hex() + ">"
        page = "/Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << /Font << /F 3 0 R >> >>"
        if filled_in:
            field = f"/Subtype /Widget /FT /Tx /F 4 /T (a) /V ({filled_in}) /DA (/Helv 12 Tf) /Rect [72 600 300 620]"
            page += f" /Annots [<< /Type /Annot {field} >>]"
        objects.append(f"<< {page} /Contents {len(objects) + 2} 0 R >>")
        objects.append(
            f"<< /Filter [/ASCIIHexDecode /FlateDecode] /Length {len(stream)} >>\nstream\n{stream}\nendstream"
        )
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{table}trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n".encode()


def cell(source, *outputs):
    lines = source.splitlines(keepends=True)
    return {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": list(outputs), "source": lines}


def notebook(*cells):
    """As Jupyter saves one."""
    content = {"cells": list(cells), "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return (json.dumps(content, indent=1, ensure_ascii=False) + "\n").encode()
