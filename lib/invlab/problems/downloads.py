"""Optional data sets, fetched from their publishers into the data folder."""

import tempfile
from pathlib import Path

import pooch

from invlab.folders import data_folder

_MNIST = "https://storage.googleapis.com/cvdf-datasets/mnist"
# The address and SHA-256 of each of a data set's files.
FILES = {
    "mnist": {
        f"{_MNIST}/train-images-idx3-ubyte.gz": (
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
        ),
        f"{_MNIST}/train-labels-idx1-ubyte.gz": (
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
        ),
    },
    "pets": {
        "https://download.microsoft.com/download/3/E/1/"
        "3E1C3F21-ECDB-4869-8368-6DEBA77B919F/kagglecatsanddogs_5340.zip": (
            "b7974bd00a84a99921f36ee4403f089853777b5ae8d151c76a86e64900334af9"
        )
    },
}


def download(name: str) -> Path:
    """Download a data set unless it is already there, and return its folder.

    Only files with the known SHA-256 are kept, and the folder appears whole or not at all.
    """
    if name not in FILES:
        raise ValueError(f"No data set {name!r} to download. Choose from: {', '.join(FILES)}.")
    target = data_folder() / name
    if (target / "SOURCE.txt").is_file():
        return target
    if target.exists():
        raise OSError(f"{target} exists, but invlab did not download it. Move it away first.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{name}.", dir=target.parent) as scratch:
        folder = Path(scratch, name)
        for url, sha256 in FILES[name].items():
            # A zip archive is unpacked into the folder, and is not kept itself.
            unzip = pooch.Unzip(extract_dir=name) if url.endswith(".zip") else None
            place = scratch if unzip else folder
            try:
                pooch.retrieve(url, sha256, url.rpartition("/")[2], place, unzip, progressbar=True)
            except (OSError, ValueError) as error:
                raise OSError(f"Could not get {name!r} from {url}: {error}") from error
        sources = "".join(f"{url}\nsha256 {sha256}\n" for url, sha256 in FILES[name].items())
        (folder / "SOURCE.txt").write_text(sources, "utf-8")
        folder.rename(target)
    return target
