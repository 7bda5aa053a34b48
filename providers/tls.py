"""Which certificate authorities are trusted."""

import ssl


def ssl_context() -> ssl.SSLContext:
    """Trusts the system's store, or else what SSL_CERT_FILE or SSL_CERT_DIR names. It is slow: use a thread."""
    import httpx2  # The MCP client's library, so that connections trust the same. httpx knows only its own bundle.

    return httpx2.create_ssl_context()
