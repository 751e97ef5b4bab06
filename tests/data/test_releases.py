"""Downloads, from a server on loopback that these tests start."""

import dataclasses
import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gridrun.data.releases import RELEASES, fetch
from gridrun.data.spec import DataSpec
from gridrun.errors import InputError

EXPRESSION = gzip.compress(b"ensembl_gene\tA\tB\nENSG00000000001\t1\t2\n")
GENES = b"gene_id,ensembl_gene_id,hgnc_symbol\nSIDG1,ENSG00000000001,TP53\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, body, length = self.server.answers[self.path]
        self.send_response(status)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Mirror(HTTPServer):
    def offer(self, name, body, status=200, length=None):
        self.answers[f"/{name}/{RELEASES[name].file_name}"] = status, body, length


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with Mirror(("127.0.0.1", 0), Handler) as server:
        server.answers, server.asked = {}, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("GRIDRUN_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_releases_are_fetched_on_first_use_with_the_terms_once(mirror, load, capsys):
    mirror.offer("gdsc-expression@v17", EXPRESSION)
    mirror.offer("cmp-genes@20191101", GENES)
    for _ in range(2):
        panel = load(expression="gdsc-expression@v17", genes="CMP-genes@20191101")
        assert panel.features == ["TP53"]
    assert len(mirror.asked) == 2
    assert capsys.readouterr().err.count("internal research and teaching") == 1


def test_a_file_with_the_pinned_checksum_is_kept(mirror, monkeypatch):
    name, checksum = "gdsc-compounds@8.5", f"md5:{hashlib.md5(GENES).hexdigest()}"
    monkeypatch.setitem(RELEASES, name, dataclasses.replace(RELEASES[name], checksum=checksum))
    mirror.offer(name, GENES)
    assert fetch(name).read_bytes() == GENES
    fetch(name).write_bytes(GENES[:-1])
    with pytest.raises(InputError, match="does not have the checksum"):
        fetch(name)


@pytest.mark.parametrize(
    ("name", "answer", "reason"),
    [
        ("cmp-genes@20191101", (GENES[:20], 200, len(GENES)), "cut short"),
        ("gdsc-expression@v17", (EXPRESSION[:-10],), "cut short"),
        ("cmp-genes@20191101", (b"Gone", 410), "answered 410"),
        ("cmp-genes@20191101", (b"Oops", 500), "answered 500"),
        ("cmp-genes@20191101", (b"\n<!DOCTYPE html><p>Moved",), "a web page"),
        ("cmp-genes@20191101", (b"",), "sent nothing"),
        ("gdsc2@25Feb20", (GENES,), "wrong checksum"),
    ],
)
def test_a_failed_download_leaves_nothing(name, answer, reason, mirror, empty_cache):
    mirror.offer(name, *answer)
    with pytest.raises(InputError, match=reason) as caught:
        fetch(name)
    assert f"from {RELEASES[name].url} and save it as {RELEASES[name].path}" in str(caught.value)
    assert not list(empty_cache.iterdir())


def test_a_file_put_in_place_by_hand_is_used(mirror):
    path = RELEASES["cmp-genes@20191101"].path
    path.parent.mkdir(parents=True)
    path.write_bytes(GENES)
    assert fetch("cmp-genes@20191101") == path
    assert not mirror.asked


def test_a_wrong_path_is_found_before_any_download(mirror, refusal):
    assert "data.drivers" in refusal(response="gdsc2@25Feb20", drivers="absent.tsv")
    assert not mirror.asked


def test_every_release_is_pinned_and_is_not_taken_for_a_path():
    for name, release in RELEASES.items():
        assert DataSpec(expression=name, response=name).response == name
        assert not {"current_release", "latest", "master"} & set(release.url.split("/"))
