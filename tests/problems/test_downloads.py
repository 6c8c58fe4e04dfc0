import gzip
import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from invlab.folders import data_folder
from invlab.problems import downloads
from invlab.problems.colored_mnist import ColoredMNIST
from invlab.problems.images.pets import read_album


def publishers_archive():
    """Laid out as the real one, which has a licence, thumbnails and an empty photo."""
    photo, result = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (20, 20), "red").save(photo, "JPEG")
    with zipfile.ZipFile(result, "w") as archive:
        archive.writestr("CDLA-Permissive-2.0.pdf", "the licence")
        archive.writestr("PetImages/Cat/666.jpg", "")
        for kind in ("Cat", "Dog"):
            archive.writestr(f"PetImages/{kind}/Thumbs.db", "x")
            for number in range(18):
                archive.writestr(f"PetImages/{kind}/{number}.jpg", photo.getvalue())
    return result.getvalue()


@pytest.fixture(autouse=True)
def site(monkeypatch):
    """A server on loopback in place of the publisher's."""
    site = SimpleNamespace(body=publishers_archive(), status=200, sent=None, requests=0, files={})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests += 1
            body = site.files.get(self.path, site.body)
            self.send_response(site.status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: site.sent])

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        site.url = f"http://127.0.0.1:{server.server_port}"
        pets = {f"{site.url}/pets.zip": hashlib.sha256(site.body).hexdigest()}
        site.mnist = [f"/{url.rpartition('/')[2]}" for url in downloads.FILES["mnist"]]
        monkeypatch.setattr(downloads, "FILES", {"mnist": {}, "pets": pets})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        server.shutdown()


def test_the_download_is_a_folder_that_the_chapter_reads(site):
    folder = downloads.download("pets")
    assert list(data_folder().iterdir()) == [folder]
    assert hashlib.sha256(site.body).hexdigest() in (folder / "SOURCE.txt").read_text()
    album = read_album(folder, 100, 100, 8)
    assert album.classes == ("cat", "dog")
    assert album.unreadable == ["PetImages/Cat/666.jpg"]


def test_mnist_arrives_whole_and_is_split_as_the_irm_authors_split_it(site):
    # Odd rows and columns, which must go, are white. One pixel marks the authors' test images.
    pixels = np.zeros((60_000, 28, 28), np.uint8)
    pixels[:, 1::2] = pixels[:, :, 1::2] = pixels[50_000:, 2, 4] = 255
    bodies = [gzip.compress(bytes(16) + pixels.tobytes(), 1), gzip.compress(bytes(8 + 60_000))]
    site.files = dict(zip(site.mnist, bodies, strict=True))
    for path, body in site.files.items():
        downloads.FILES["mnist"][site.url + path] = hashlib.sha256(body).hexdigest()
    included = ColoredMNIST(samples=50).sample().train.x

    site.files[site.mnist[1]] = b"not the labels"
    with pytest.raises(OSError, match="does not match"):
        downloads.download("mnist")
    assert list(data_folder().iterdir()) == []
    site.files[site.mnist[1]] = bodies[1]
    downloads.download("mnist")

    splits = ColoredMNIST(images="full").sample()
    assert [len(part.y) for part in (splits.train, splits.test)] == [50_000, 10_000]
    assert not splits.train.x.any()
    assert splits.test.x.sum() == splits.test.x[:, :, 1, 2].sum() == 10_000
    assert splits.validation.x.flatten(1).any(1).sum() == 10_000
    assert ColoredMNIST(samples=50).sample().train.x.equal(included)


def test_a_second_call_downloads_nothing(site):
    assert downloads.download("pets") == downloads.download("pets")
    assert site.requests == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status": 404}, "404"),
        ({"sent": 1000}, "IncompleteRead|does not match"),
        ({"body": b"<html>Sign in</html>"}, "does not match"),
        ({"body": publishers_archive().replace(b"the licence", b"the LICENCE")}, "does not match"),
    ],
)
def test_a_failure_leaves_nothing_and_can_be_retried(site, change, message):
    whole = site.body
    vars(site).update(change)
    with pytest.raises(OSError, match=message):
        downloads.download("pets")
    assert list(data_folder().iterdir()) == []
    vars(site).update(body=whole, status=200, sent=None)
    assert (downloads.download("pets") / "PetImages/Dog/17.jpg").is_file()


def test_an_interrupted_extraction_leaves_nothing(monkeypatch):
    def interrupted(archive, path):
        archive.extract("PetImages/Cat/0.jpg", path)
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "extractall", interrupted)
    with pytest.raises(KeyboardInterrupt):
        downloads.download("pets")
    assert list(data_folder().iterdir()) == []


def test_a_users_own_folder_is_left_alone(site):
    (data_folder() / "pets/mine").mkdir(parents=True)
    with pytest.raises(OSError, match="Move it away"):
        downloads.download("pets")
    assert site.requests == 0


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="Choose from: mnist, pets"):
        downloads.download("celeba")
