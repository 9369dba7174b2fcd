"""A bucket in memory. tests/saving/test_bucket.py holds the same code to a real server."""

import asyncio
import time
from collections import Counter

from jupyter_junglegrid.orchestrator.bucket import service
from jupyter_junglegrid.orchestrator.bucket.service import BucketError, Listed
from jupyter_junglegrid.runner.bucket import presigned

SETTINGS = {
    "JUNGLEGRID_BUCKET": "s3://simulated",
    "JUNGLEGRID_BUCKET_ENDPOINT": "http://127.0.0.1:1",
    "JUNGLEGRID_BUCKET_KEY_ID": "id",
    "JUNGLEGRID_BUCKET_SECRET": "secret",
}


class Bucket:
    def __init__(self, world):
        self._world = world
        self.objects = {}
        # How often each input was fetched by a machine, and how often it was sent there.
        self.served, self.uploaded = Counter(), Counter()
        self.is_up = True
        self.has_been_down = False
        # So many more writes take effect, and then seem to have failed.
        self.lost_replies = 0
        self.replacements = [
            (service, "_connect", lambda *_: self),
            (presigned, "put", self._put),
            (presigned, "get", self._get),
        ]

    def sign(self, action, bucket, key):
        return f"{action} {key}"

    def list(self, bucket, prefix):
        self._reach()
        found = sorted(each for each in self.objects.items() if each[0].startswith(prefix))
        return [Listed(key, len(content), time.time(), "") for key, content in found]

    def read(self, bucket, key, offset, size):
        self._reach()
        return self.objects.get(key, b"")[offset : offset + size]

    def upload(self, bucket, key, path, on_sent):
        self.uploaded[key] += 1
        self._put(f"put {key}", path.stat().st_size, [path.read_bytes()])

    def delete(self, bucket, key):
        self._reach()
        self.objects.pop(key, None)

    def abort_uploads(self, bucket, prefix, is_spare):
        self._reach()

    def _put(self, url, size, pieces):
        self._reach()
        content = b"".join(pieces)
        assert url.startswith("put ") and len(content) == size
        self.objects[url.removeprefix("put ")] = content
        if self.lost_replies:
            self.lost_replies -= 1
            raise BucketError("No answer.", "")

    def _get(self, url):
        self._reach()
        assert url.startswith("get ")
        self.served.update([url] if "/inputs/" in url else [])
        yield self.objects[url.removeprefix("get ")]

    def _reach(self):
        caller = asyncio.get_running_loop()
        caller.note_effect()
        if not self.is_up or (caller is self._world.laptop and not self._world.network.is_up):
            raise BucketError("The bucket cannot be reached.", "")
