"""The address at which a client reached the API, and the routes that need no token."""

from __future__ import annotations

import re

from tornado.httputil import HTTPServerRequest

# By this a Jupyter server tells the orchestrator where its own door is.
BASE_URL_HEADER = "JungleGrid-Base-URL"
# A signature in the query opens these, and nothing else does.
SIGNED_PATH = re.compile(r"/v1/(uploads/\w+|downloads/\w+/\w+)")


def reached_at(request: HTTPServerRequest, path: str = "") -> str:
    """Return the URL before ``/v1``.

    A client can forge these headers, but that changes only the URLs in its own answer.
    """

    def forwarded(name: str) -> str:
        # Each proxy on the way adds one, and the first is the client's.
        return request.headers.get(f"X-Forwarded-{name}", "").partition(",")[0].strip()

    scheme = "https" if forwarded("Proto").lower() == "https" else request.protocol
    own = f"{scheme}://{forwarded('Host') or request.host}{path}"
    return request.headers.get(BASE_URL_HEADER) or own
