"""Local servers in place of the one that `mocap:` clips are downloaded from."""

import os
import threading
from contextlib import contextmanager
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest


@contextmanager
def serving_clips(folder, cache):
    """Downloads come from `folder` and go to `cache`. Yields the list of paths asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def log_request(self, *_):
            asked.append(self.path)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        patch.setenv("HANDSPRING_MOCAP_URL", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("HANDSPRING_CACHE", str(cache))
        patch.setenv("no_proxy", "127.0.0.1")
        try:
            yield asked
        finally:
            server.shutdown()


@pytest.fixture(scope="session", autouse=True)
def local_downloads(tmp_path_factory):
    """No test, and no process that one starts, reaches the internet or the user's own cache."""
    outside = os.environ.get("HANDSPRING_TEST_DATA") or tmp_path_factory.mktemp("nothing")
    clips = Path(outside).resolve() / "deepmimic/data/motions"
    with serving_clips(clips, tmp_path_factory.mktemp("cache")):
        yield
