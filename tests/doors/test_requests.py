"""What goes up a forwarded port: which of it is use, and that only Jupyter's cookies are lost."""

import itertools
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_junglegrid.orchestrator.doors.requests import Traffic

BY_SCRIPT = b"Sec-Fetch-Dest: empty\r\n"


def request(headers=b"", body=b"", start=b"POST /data"):
    return b"%s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s" % (start, headers, len(body), body)


def is_use(data, recent):
    uses = []
    traffic = Traffic(lambda: uses.append(True), recent)
    traffic.filter(data)
    traffic.note_reply()
    return bool(uses)


@pytest.mark.parametrize(
    ("data", "first", "again"),
    [
        (request(b"Sec-Fetch-Dest: iframe\r\n", start=b"GET /"), True, True),
        (request(BY_SCRIPT, start=b"GET /runs?at=1"), False, False),
        (request(BY_SCRIPT, b'{"tag": "loss"}'), True, False),
        (request(body=b'{"prompt": "an API client"}'), True, True),
        (b"\x16\x03\x01 not HTTP", True, True),
    ],
)
def test_a_pages_polling_is_not_use(data, first, again):
    recent = deque()
    assert [is_use(data, recent), is_use(data, recent)] == [first, again]


@given(st.binary(), st.lists(st.integers(6, 300)))
def test_cookies_go_from_each_request_however_it_is_cut(body, cuts):
    body += b"\r\nCookie: _xsrf=in-a-body\r\n\r\n"
    sent = request(b"cookie: username-a=1; mine=2\r\n", body) + request(b"Cookie: _xsrf=3\r\n")
    traffic, ends = Traffic(lambda: None, deque()), sorted([0, *cuts, len(sent)])
    passed = b"".join(traffic.filter(sent[a:b]) for a, b in itertools.pairwise(ends))
    assert passed == request(b"cookie: mine=2\r\n", body) + request()
