"""A checksum at the end of a report, by which it is known later whether anyone has edited it."""

import hashlib


def sealed(html: bytes) -> bytes:
    """The page, followed by its checksum in a comment."""
    return html + f"\n<!-- sha256 {hashlib.sha256(html).hexdigest()} -->\n".encode()


def is_sealed(content: bytes) -> bool:
    """Whether this is a page just as `sealed` gave it."""
    return content == sealed(content[: -len(sealed(b""))])
