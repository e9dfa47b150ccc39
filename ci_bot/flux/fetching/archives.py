"""Unpacks archives in memory, so that no name in one ever reaches the file system unchecked."""

import io
import posixpath
import tarfile
import zlib

from ci_bot.core.config.sources import MEBIBYTE, SourceSettings
from ci_bot.core.text import code
from ci_bot.flux.fetching.failures import Broken, TooLarge

GZIP = b"\x1f\x8b"
_LONGEST_NAME, _LONGEST_PATH = 255, 2048


def unpack(archive: bytes, settings: SourceSettings) -> dict[str, bytes]:
    """The regular files of a tar archive. Links and devices are left out, as Flux leaves them."""
    files: dict[str, bytes] = {}
    size = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(_inflated(archive, settings)), mode="r:") as tar:
            for number, member in enumerate(tar, 1):
                size += member.size  # a sparse file is larger than its place in the archive
                check_size(size, number, settings)
                path = inside(member.name)
                if member.isreg() and (content := tar.extractfile(member)):
                    files[path] = content.read()
    except (tarfile.TarError, zlib.error, ValueError, RecursionError):
        raise Broken("it is not a gzipped tar archive") from None
    folders = {path[:end] for path in files for end, c in enumerate(path) if c == "/"} | {"."}
    if clash := folders & files.keys():
        raise Broken(f"the archive holds {code(min(clash))} both as a file and as a folder")
    return files


def pack(files: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:") as tar:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def inside(name: str) -> str:
    path = posixpath.normpath(name)
    parts = path.split("/")
    if parts[0] in ("", "..") or "\0" in path:
        raise Broken(f"the archive holds the path {code(name)}, which leaves its folder")
    lengths = [len(part.encode(errors="replace")) for part in parts]
    if max(lengths) > _LONGEST_NAME or sum(lengths) + len(parts) > _LONGEST_PATH:
        raise Broken(f"the archive holds a path that is too long: {code(name)}")
    return path


def check_size(size: int, files: int, settings: SourceSettings) -> None:
    if size > settings.max_unpacked_bytes:
        raise TooLarge(
            f"it unpacks to more than {settings.max_unpacked_bytes / MEBIBYTE:g} MiB",
            f"Raise {settings.name('max_unpacked_mib')}.",
        )
    if files > settings.max_files:
        raise TooLarge(
            f"it holds more than {settings.max_files:,} files",
            f"Raise {settings.name('max_files')}.",
        )


def _inflated(archive: bytes, settings: SourceSettings) -> bytes:
    if not archive.startswith(GZIP):
        return archive
    content = bytearray()
    while archive.startswith(GZIP):
        inflater = zlib.decompressobj(wbits=31)
        content += inflater.decompress(archive, settings.max_unpacked_bytes - len(content) + 1)
        check_size(len(content), 0, settings)
        if not inflater.eof:
            raise zlib.error("cut short")
        archive = inflater.unused_data
    return bytes(content)
