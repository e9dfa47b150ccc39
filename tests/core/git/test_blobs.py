import pytest

from ci_bot.core.git.blobs import DamagedObject
from ci_bot.core.git.repository import open_repository
from tests.support.damage import damage

FILES = {f"{number}.yaml": f"number: {number}\n" * (number % 200 + 1) for number in range(700)}


def test_a_load_that_is_shared_between_readers_gives_every_file(repo):
    repo.commit(FILES)
    with open_repository(repo.path) as repository:
        tree = repository.tree("main")
        tree.blobs.load(tree.files.values())
        assert {path: tree.text(path) for path in tree.files} == FILES


def test_a_missing_object_is_named_and_later_reads_still_work(repo):
    repo.commit(FILES)
    with open_repository(repo.path) as repository:
        tree = repository.tree("main")
        with pytest.raises(DamagedObject, match=f"lacks the object {'1' * 40}"):
            tree.blobs.load(["1" * 40, *tree.files.values()])
        assert {path: tree.text(path) for path in tree.files} == FILES


@pytest.mark.parametrize("how", ["truncated", "swapped", "missing"])
def test_a_damaged_blob_is_never_taken_for_the_file(repo, how):
    repo.commit({"list": "".join(f"- {number}.yaml\n" for number in range(9000)), "other": "a"})
    damage(repo.path, "main:list", how)
    with open_repository(repo.path) as repository:
        tree = repository.tree("main")
        for _ in range(2):
            with pytest.raises(DamagedObject):
                tree.read("list")
        assert tree.text("other") == "a"


def test_a_tree_with_other_entries_is_noticed_and_a_submodule_is_not_looked_for(repo):
    repo.commit({"apps/shop/web.yaml": "a"})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    repo.git("commit", "-m", "Add a submodule")
    with open_repository(repo.path) as repository:
        repository.blobs.verify_trees("main")

    damage(repo.path, "main:apps/shop", "swapped")

    with open_repository(repo.path) as repository, pytest.raises(DamagedObject):
        repository.blobs.verify_trees("main")
