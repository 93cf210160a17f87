"""Getting the search model, and saying why it is missing. The hub is a local server."""

import errno
import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import constants
from packaging.requirements import Requirement

from memories.index import embedding, model_files
from memories.lib import caches
from tests.conftest import OUTSIDE, need
from tests.support.machine import HF_HOME, ROOT

SNAPSHOT = f"models--Xenova--all-MiniLM-L6-v2/snapshots/{model_files.REVISION}"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        name = self.path.partition(f"/resolve/{model_files.REVISION}/")[2]
        content = self.server.files.get(name, b"")
        self.send_response(self.server.code)
        self.send_header("Content-Length", len(content))
        if content:
            self.send_header("X-Repo-Commit", model_files.REVISION)
            self.send_header("ETag", model_files.SHA256[name])
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_GET = do_CONNECT = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(pilot, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.code = 200
    server.files = {}
    server.asked = []

    def move_to(url):
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")

    server.move_to = move_to
    move_to(f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.utils._http.time", Mock())  # it sleeps between tries
    huggingface_hub.close_session()  # a client reads the proxy variables once
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
    huggingface_hub.close_session()


@pytest.fixture
def published(downloaded_model):
    return {name: Path(HF_HOME, "hub", SNAPSHOT, name).read_bytes() for name in model_files.FILES}


def fill_cache(contents, snapshot=SNAPSHOT):
    for name, content in contents.items():
        path = Path(constants.HF_HUB_CACHE, snapshot, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def reason_after_trying(pilot):
    said = pilot.cli("reindex")
    state = pilot.status()
    assert not state["semantic_search"]
    assert state["semantic_search_reason"] in said
    return state["semantic_search_reason"]


def test_without_the_model_reindex_says_so(pilot):
    assert "words alone" in pilot.cli("reindex")


def test_without_the_model_status_says_so(pilot):
    assert "words only" in pilot.cli("status")


def test_a_failed_download_is_not_tried_again_at_once(hub):
    hub.code = 403
    embedding.download_model()
    hub.asked.clear()
    embedding.download_model()
    assert hub.asked == []


def test_a_download_that_succeeds_clears_an_earlier_failure(pilot, hub, published, monkeypatch):
    hub.code = 403
    assert reason_after_trying(pilot)
    hub.code = 200
    hub.files = published
    caches.clear_all()
    assert "The index is complete" in pilot.cli("reindex")
    assert pilot.status()["semantic_search_reason"] == ""
    assert not (pilot.data / "model-failure.txt").exists()


def test_a_cached_model_is_not_downloaded(hub, published):
    fill_cache(published)
    assert not embedding.download_model()
    assert not hub.asked


def test_the_model_has_the_name_that_earlier_releases_gave_its_vectors(model):
    assert embedding.load_model().name == "Xenova/all-MiniLM-L6-v2 751bff37182d3f1213fa05d7196b954e230abad9 1"


def test_another_revision_is_not_used(pilot, published):
    fill_cache(published, SNAPSHOT.replace(model_files.REVISION, "f" * 40))
    fill_cache({"main": b"f" * 40}, "models--Xenova--all-MiniLM-L6-v2/refs")
    assert pilot.status()["semantic_search_reason"] == "The model has not been downloaded yet."


def test_damaged_files_are_the_reason(pilot):
    fill_cache(dict.fromkeys(model_files.FILES, b"{"))
    assert not embedding.load_model()
    assert "are damaged" in pilot.status()["semantic_search_reason"]


def test_a_damaged_file_is_downloaded_again(pilot, hub, published):
    fill_cache(published | {"tokenizer.json": b"{"})
    hub.files = published
    assert "The index is complete" in pilot.cli("reindex")


def test_files_that_arrive_changed_are_not_used(pilot, hub):
    hub.files = dict.fromkeys(model_files.FILES, b"<html>")
    assert "are damaged. They arrived that way" in reason_after_trying(pilot)


def test_a_library_that_will_not_load_is_no_reason_to_download(pilot, hub, published, monkeypatch):
    fill_cache(published)
    monkeypatch.setattr("onnxruntime.InferenceSession", Mock(side_effect=ImportError("libstdc++.so.6 is missing")))
    assert reason_after_trying(pilot) == "The model would not load: libstdc++.so.6 is missing"
    assert not hub.asked


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (403, "refused the request (HTTP 403)"),
        (404, "does not have it (HTTP 404)"),
        (429, "too many requests (HTTP 429)"),
        (503, "(HTTP 503)"),
        (200, "a sign-in page"),
    ],
)
def test_the_hubs_answer_is_the_reason(pilot, hub, code, words):
    hub.code = code
    assert words in reason_after_trying(pilot)


@pytest.mark.slow
def test_a_failure_is_told_wherever_status_is_shown(pilot):
    reason = reason_after_trying(pilot)
    assert "offline mode is on" in reason
    assert reason in pilot.run("status").stdout
    assert reason in pilot.cli("doctor")
    assert reason in pilot.browser().get("/status/", follow=True).content.decode()


def test_no_connection_is_told_without_the_mirrors_password(pilot, hub):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub.move_to(f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}")
        assert reason_after_trying(pilot).endswith("there is no connection to 127.0.0.1.")
    assert not pilot.files_holding("hunter2")


def test_a_proxys_refusal_is_told_without_its_password(pilot, hub, monkeypatch):
    hub.code = 407
    hub.move_to(f"https://127.0.0.1:{hub.server_port}")
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{hub.server_port}")
    assert "the proxy refused" in reason_after_trying(pilot)
    assert not pilot.files_holding("hunter2")


def test_an_untrusted_certificate_is_the_reason(pilot, hub, tmp_path):
    openssl = shutil.which("openssl", path=OUTSIDE["PATH"])
    need(openssl, "openssl")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub -keyout key -out cert"
    subprocess.run([openssl, *request.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    hub.socket = context.wrap_socket(hub.socket, server_side=True)
    hub.move_to(f"https://127.0.0.1:{hub.server_port}")
    assert "certificate of 127.0.0.1 is not trusted" in reason_after_trying(pilot)


def test_an_unwritable_cache_is_the_reason(pilot, hub):
    hub.files = dict.fromkeys(model_files.FILES, b"weights")
    Path(constants.HF_HUB_CACHE).write_text("a file where the folder should be")
    assert "cannot be written to" in reason_after_trying(pilot)


def test_a_full_disk_is_the_reason(pilot, hub, monkeypatch):
    hub.files = dict.fromkeys(model_files.FILES, b"weights")
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    monkeypatch.setattr("huggingface_hub.file_download.http_get", Mock(side_effect=full))
    assert "the disk is full" in reason_after_trying(pilot)


@pytest.fixture
def no_onnxruntime(pilot, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


def test_without_onnxruntime_nothing_is_downloaded(pilot, hub, no_onnxruntime):
    assert "needs onnxruntime, which is not installed" in reason_after_trying(pilot)
    assert not hub.asked


def test_without_onnxruntime_doctor_says_to_install_it(pilot, no_onnxruntime):
    assert "Install onnxruntime" in pilot.cli("doctor")


def test_without_onnxruntime_search_goes_by_words(pilot, shop, no_onnxruntime):
    pilot.save(shop, "Totals are integer cents")
    assert pilot.titles(shop, "totals") == ["Totals are integer cents"]


@pytest.mark.parametrize(
    ("python", "system", "machine", "darwin", "has_wheel"),
    [
        ("3.11", "linux", "x86_64", 0, True),
        ("3.14", "linux", "aarch64", 0, True),
        ("3.15", "linux", "x86_64", 0, False),
        ("3.13", "linux", "armv7l", 0, False),
        ("3.13", "darwin", "x86_64", 22, True),
        ("3.14", "darwin", "x86_64", 24, False),
        ("3.14", "darwin", "arm64", 23, True),
        ("3.14", "darwin", "arm64", 22, False),
        ("3.13", "darwin", "arm64", 21, False),
        ("3.15", "darwin", "arm64", 25, False),
    ],
)
def test_onnxruntime_is_required_only_where_it_has_a_wheel(python, system, machine, darwin, has_wheel):
    kernel = f"Darwin Kernel Version {darwin}.6.0" if darwin else "#1 SMP Debian 6.1.55-1"
    place = {"python_version": python, "sys_platform": system, "platform_machine": machine, "platform_version": kernel}
    lines = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if line.startswith("onnxruntime")]
    applying = [line for line in lines if Requirement(line).marker.evaluate(place)]
    assert len(applying) == int(has_wheel)


def test_a_socks_proxy_is_tried(pilot, hub, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{closed.getsockname()[1]}")
    hub.move_to(f"https://127.0.0.1:{hub.server_port}")

    assert "there is no connection" in reason_after_trying(pilot)
