"""Downloads a program from its makers, where conda-forge has no build of it."""

import hashlib
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import IO

import requests

_SECONDS = (5, 60)  # to connect, and of silence


def download(url: str, checksums_url: str, target: Path) -> None:
    """`url` is the program itself, or a .tar.gz that holds it. Nothing unverified is kept."""
    expected = _published(checksums_url, url.rpartition("/")[2])
    target.parent.mkdir(parents=True)
    with tempfile.TemporaryFile(dir=target.parent) as file:
        with requests.get(url, stream=True, timeout=_SECONDS) as answer:
            answer.raise_for_status()
            file.writelines(answer.iter_content(1 << 20))
        file.seek(0)
        if hashlib.file_digest(file, "sha256").hexdigest() != expected:
            raise ValueError(f"{url} does not have the SHA-256 that {checksums_url} gives")
        file.seek(0)
        content = _unpacked(file, target.name) if url.endswith(".tar.gz") else file
        with target.open("wb") as program:
            shutil.copyfileobj(content, program)
    target.chmod(0o755)


def _published(url: str, name: str) -> str:
    """The file has a sum alone, or a line for each file of the release."""
    answer = requests.get(url, timeout=_SECONDS)
    answer.raise_for_status()
    for line in answer.text.splitlines():
        words = line.split()
        if words and words[1:] in ([], [name]):
            return words[0].lower()
    raise ValueError(f"{url} has no sum for {name}")


def _unpacked(file: IO[bytes], name: str) -> IO[bytes]:
    archive = tarfile.open(fileobj=file)  # noqa: SIM115 - closing `file` is enough
    for member in archive:
        if member.isfile() and member.name.rpartition("/")[2] == name:
            content = archive.extractfile(member)
            assert content
            return content
    raise ValueError(f"the archive holds no {name}")
