"""The text of a PDF. PDFium runs in a process of its own: it is not thread-safe, and a file may crash or stall it."""

import subprocess
import sys

SECONDS = 60
REFUSED = 3  # The exit status with which the output is a reason.


def pdf_text(data: bytes) -> str:
    """Each page under its number. Raises `ValueError` with the reason."""
    try:  # -P keeps this folder, whose modules could shadow others, off the import path.
        done = subprocess.run([sys.executable, "-P", __file__], input=data, capture_output=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        raise ValueError(f"it took more than {SECONDS} s") from None
    except OSError as error:
        raise ValueError(error.strerror) from error
    if done.returncode:
        raise ValueError(done.stdout.decode() if done.returncode == REFUSED else "the PDF reader failed on it")
    return done.stdout.decode()


def _extract(data: bytes) -> tuple[int, str]:
    import pypdfium2

    try:
        texts, document = [], pypdfium2.PdfDocument(data)
        document.init_forms()
        for number, page in enumerate(document):
            # What is filled in on a form becomes the page's own text once it is flattened and loaded again.
            if document.formenv and pypdfium2.raw.FPDFPage_Flatten(page, 0) == pypdfium2.raw.FLATTEN_SUCCESS:
                page.close()
                page = document[number]
            texts.append(page.get_textpage().get_text_bounded())
            page.close()
    except pypdfium2.PdfiumError as error:
        return REFUSED, "it needs a password" if "password" in str(error) else "it is damaged or incomplete"
    if not any(map(str.strip, texts)):
        return REFUSED, "it has no text. It may be a scan, which needs OCR"
    pages = (
        f"[Page {number} of {len(texts)}]\n{text.strip() or '[No text]'}\n" for number, text in enumerate(texts, 1)
    )
    # PDFium joins a word that is broken over two lines, and leaves a mark for the hyphen.
    return 0, "".join(pages).replace("\r\n", "\n").translate({0: None, 2: "-", 0xFFFE: "-"})


if __name__ == "__main__":
    status, said = _extract(sys.stdin.buffer.read())
    sys.stdout.buffer.write(said.encode(errors="replace"))
    sys.exit(status)
