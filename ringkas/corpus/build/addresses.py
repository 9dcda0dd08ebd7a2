"""Which site an address belongs to, and the one spelling under which it is fetched."""

import re
from urllib.parse import urljoin, urlsplit, urlunsplit

from w3lib.url import safe_url_string

_LONGEST = 2000
_DEFAULT_PORTS = {"http": 80, "https": 443}
_TRACKING = re.compile(r"(?:utm_\w+|at_(?:medium|campaign)|fbclid|gclid|ocid)=")


def clean_address(url: str) -> str | None:
    """Without its fragment and tracking parameters. `None` unless it is a plain web address."""
    try:
        parts = urlsplit(safe_url_string(url.strip()))
        port = parts.port
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or "@" in parts.netloc:
        return None
    host = parts.netloc.lower()
    if port == _DEFAULT_PORTS[parts.scheme]:
        host = host.rpartition(":")[0]
    query = "&".join(pair for pair in parts.query.split("&") if not _TRACKING.match(pair))
    # Fetching resolves `..`, so robots.txt has to be asked about the resolved path.
    path = urlsplit(urljoin("http://host/", "./" + parts.path.removeprefix("/"))).path
    cleaned = urlunsplit((parts.scheme, host, path, query, ""))
    return cleaned if len(cleaned) <= _LONGEST else None


def site_of(address: str) -> str:
    """Of a clean address: the host and port. `www.` makes no difference, and other prefixes do."""
    return urlsplit(address).netloc.removeprefix("www.")
