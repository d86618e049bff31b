"""Downloads from a loopback server that the tests start."""

import hashlib
import logging
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from types import SimpleNamespace

import pytest

from viewsmith.core.errors import UserError
from viewsmith.core.progress import Progress
from viewsmith.data.readers import download
from viewsmith.data.readers.download import Archive, fetch_archive

CONTENT = bytes(range(256)) * 100
CHECKSUM = hashlib.md5(CONTENT).hexdigest()
# The status, the declared length and the body.
RESPONSES = {
    "complete": (200, len(CONTENT), CONTENT),
    "truncated": (200, len(CONTENT), CONTENT[:1000]),
    "corrupt": (200, len(CONTENT), CONTENT[::-1]),
    "html": (200, 26, b"<html>Please log in</html>"),
    "unavailable": (503, 0, b""),
}


@pytest.fixture(autouse=True)
def disable_proxies_and_retry_delays(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))


@pytest.fixture
def pending_responses():
    """The keys of the RESPONSES with which the server answers the next requests."""
    return []


@pytest.fixture
def archive(pending_responses):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, length, body = RESPONSES[pending_responses.pop(0)]
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield Archive(f"http://127.0.0.1:{server.server_port}/data.bin", (CHECKSUM,))
        server.shutdown()


def test_failed_download_is_retried(archive, pending_responses, tmp_path):
    pending_responses += ["unavailable", "truncated", "complete"]
    directory = tmp_path / "downloads/dataset"
    assert fetch_archive(archive, directory).read_bytes() == CONTENT
    assert [path.name for path in directory.iterdir()] == ["data.bin"]


def test_downloaded_file_has_default_permissions(archive, pending_responses, tmp_path):
    pending_responses.append("complete")
    (tmp_path / "expected").touch()
    assert fetch_archive(archive, tmp_path).stat().st_mode == (tmp_path / "expected").stat().st_mode


def test_download_logs_its_progress(archive, pending_responses, tmp_path, monkeypatch, caplog):
    pending_responses.append("complete")
    monkeypatch.setattr(download, "CHUNK_BYTES", len(CONTENT) // 4)
    monkeypatch.setattr(download, "Progress", partial(Progress, count(step=60).__next__))
    with caplog.at_level(logging.INFO, "viewsmith"):
        fetch_archive(archive, tmp_path)
    first_words = [message.split()[0] for message in caplog.messages]
    assert first_words == ["Downloading", "25%", "50%", "75%"]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ("unavailable", "Service Unavailable"),
        ("truncated", "before the transfer was complete"),
        ("corrupt", "checksum is wrong"),
        ("html", "HTML page"),
    ],
)
def test_persistent_failure_names_its_cause_and_leaves_no_file(
    archive, pending_responses, tmp_path, response, cause
):
    pending_responses += [response] * 3
    with pytest.raises(UserError, match=f"Cannot download .*{cause}.* save it as {tmp_path}"):
        fetch_archive(archive, tmp_path)
    assert not pending_responses and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("is_listening", "cause"), [(True, "timed out"), (False, "Connection refused")])
def test_unresponsive_server_is_reported(tmp_path, monkeypatch, is_listening, cause):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        archive = Archive(f"http://127.0.0.1:{server.getsockname()[1]}/data.bin", (CHECKSUM,))
        with pytest.raises(UserError, match=f"{cause}. Run again"):
            fetch_archive(archive, tmp_path)


@pytest.mark.parametrize("checksums", [(CHECKSUM, "0" * 32), ("0" * 32, CHECKSUM)])
def test_any_listed_checksum_is_accepted_and_the_file_is_reused_offline(
    archive, pending_responses, tmp_path, checksums
):
    pending_responses += ["complete", "unavailable"]
    for _ in range(2):
        assert fetch_archive(replace(archive, md5_checksums=checksums), tmp_path) == tmp_path / "data.bin"
    assert pending_responses == ["unavailable"]


def test_existing_file_with_a_wrong_checksum_is_rejected_and_kept(archive, pending_responses, tmp_path):
    pending_responses.append("complete")
    (tmp_path / "data.bin").write_bytes(b"other content")
    with pytest.raises(UserError, match="does not have the MD5 checksum"):
        fetch_archive(archive, tmp_path)
    assert (tmp_path / "data.bin").read_bytes() == b"other content"
