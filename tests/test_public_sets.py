"""Downloads, from a server on loopback."""

import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from trainbook.catalog import find_recipe
from trainbook.common.recipe import PublicSet

from .crepe.conftest import labelled
from .helpers import write_csv

TABLE = "".join(f"{n % 3 + 1},Title {n},{text}\n" for n, (text, _) in enumerate(labelled())).encode()
REVIEWS = {
    f"reviews_{name}_5.json.gz": gzip.compress(
        "".join(json.dumps({"reviewText": f"{name} {text}"}) + "\n" for text, _ in labelled()).encode()
    )
    for name in ("Books", "Toys")
}


@pytest.fixture
def server(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path[1:])
            content = {"train.csv": TABLE, **REVIEWS}[self.path[1:]]
            self.send_response(404 if server.error == "absent" else 200)
            if server.error != "cut with no length":
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            sent = content[:-50] if "cut" in server.error else content
            self.wfile.write(sent.upper() if server.error == "changed" else sent)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.error, server.downloads = [], "", tmp_path / "cache/trainbook/downloads"
    address = f"http://127.0.0.1:{server.server_port}/"
    sets = {
        "ag_news": PublicSet("Generated", address, {"train.csv": f"md5:{hashlib.md5(TABLE).hexdigest()}"}),
        "amazon_reviews": PublicSet("Generated", address, dict.fromkeys(REVIEWS), first_lines=40),
    }
    for name, public in sets.items():
        monkeypatch.setitem(find_recipe("crepe").public_sets, name, public)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(cli, server):
    first, second = (cli("check", "crepe", "--data", "ag_news").out for _ in range(2))
    assert "Downloading" in first and "Downloading" not in second and "105 train" in second
    assert server.asked == ["train.csv"]


def test_only_the_first_reviews_of_each_category_are_used(cli, server):
    assert "56 train, 8 validation, 16 test" in cli("check", "crepe", "--data", "amazon_reviews").out


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        ("ag_news", "cut", "was cut"),
        ("ag_news", "cut with no length", "wrong checksum"),
        ("ag_news", "changed", "wrong checksum"),
        ("ag_news", "absent", "answered 404"),
        ("amazon_reviews", "cut", "was cut"),
        ("amazon_reviews", "cut with no length", "not a whole gzip"),
    ],
)
def test_a_bad_download_is_not_kept_and_the_next_try_works(cli, server, name, error, cause):
    server.error = error
    assert cause in cli("run", "crepe", "--data", name, status=2).err
    assert not list((server.downloads / name).iterdir())
    server.error = ""
    cli("check", "crepe", "--data", name)


def test_offline_the_message_says_where_to_put_the_files(cli, server):
    server.shutdown()
    server.server_close()
    folder = server.downloads / "ag_news"
    assert cli("check", "crepe", "--data", "ag_news", status=2).err.endswith(f"train.csv.\nPut them in {folder}\n")
    (folder / "train.csv").write_bytes(TABLE + b"pet,mine,mine\n")
    assert "published checksum" in cli("check", "crepe", "--data", "ag_news", status=2).err
    assert (folder / "train.csv").read_bytes().endswith(b"mine\n")
    (folder / "train.csv").write_bytes(TABLE)
    cli("check", "crepe", "--data", "ag_news")


def test_nothing_is_downloaded_for_a_local_path_or_the_wrong_recipe(cli, server, tmp_path):
    write_csv(tmp_path / "ag_news/mine.csv", [("text", "label"), *labelled()])
    assert "mine.csv" in cli("check", "crepe", "--data", "ag_news").out
    assert "cannot train on" in cli("run", "crepe", "--data", "fashion_mnist", status=2).err
    assert not server.asked


def test_a_download_deletes_no_file_of_the_users(cli, server):
    notes = server.downloads / "ag_news/tmp_notes.md"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    cli("check", "crepe", "--data", "ag_news")
    assert notes.read_text() == "mine" and server.asked == ["train.csv"]
