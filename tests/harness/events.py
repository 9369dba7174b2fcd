"""Server-sent events, read as an outside client would."""

import json


def read_events(response):
    """Yield each event of an httpx response as (name, data, id)."""
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        else:
            yield fields["event"], json.loads(fields["data"]), fields.get("id")
            fields = {}
