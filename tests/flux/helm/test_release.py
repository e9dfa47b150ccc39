import hashlib

from ci_bot.flux.helm.release import Identity, installs_crds


def release(**spec):
    return {"metadata": {"name": "web", "namespace": "shop"}, "spec": spec}


def test_names():
    assert Identity.of(release()) == Identity("web", "shop", "shop")
    assert Identity.of(release(targetNamespace="eu")) == Identity("eu-web", "eu", "shop")
    assert Identity.of(release(releaseName="x", storageNamespace="s")) == Identity("x", "shop", "s")
    long = "n" * 50
    digest = hashlib.sha256(f"{long}-web".encode()).hexdigest()
    assert Identity.of(release(targetNamespace=long)).name == f"{long[:40]}-{digest[:12]}"


def test_crds_are_left_out_only_if_both_actions_skip_them():
    assert installs_crds(release(install={"crds": "Skip"}))
    assert not installs_crds(release(install={"skipCRDs": True}, upgrade={"crds": "Skip"}))
