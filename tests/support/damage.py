"""What a failing disk does to a repository's objects."""

import zlib

from tests.support.repos import git


def damage(folder, revision, how):
    """`how` is truncated, missing, or swapped for other content that git streams unawares."""
    name = git(folder, "rev-parse", revision)
    file = folder / git(folder, "rev-parse", "--git-path", f"objects/{name[:2]}/{name[2:]}")
    stored = file.read_bytes()
    file.unlink()
    if how == "truncated":
        file.write_bytes(stored[: len(stored) * 3 // 4])
    elif how == "swapped":
        file.write_bytes(zlib.compress(zlib.decompress(stored).replace(b".yaml", b".yamm")))
