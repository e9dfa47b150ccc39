"""Objects as they may be shown."""

from ci_bot.diff.held_secrets import with_secrets_masked
from ci_bot.flux.markers import hide
from ci_bot.flux.metadata import is_encrypted
from ci_bot.model.objects import Json, map_at
from ci_bot.render.manifest import Manifest
from ci_bot.syntax.printing import as_json


def comparable(manifest: Manifest) -> str:
    """Equal for objects that Flux would apply alike. It holds Secret values."""
    return as_json(_without_sops(manifest.with_common_metadata(manifest.data)))


def shown(manifest: Manifest) -> Json:
    """With a mask for each Secret value. Masks of equal values are equal."""
    data = manifest.with_common_metadata(manifest.masked)
    if inherited := manifest.owner.secrets_in_build:
        data |= {"metadata": hide(data["metadata"], inherited)}
    return with_secrets_masked(_without_sops(data))


def _without_sops(data: Json) -> Json:
    """Flux removes what SOPS adds, and all of it changes with each encryption."""
    if is_encrypted(data):
        return {key: value for key, value in data.items() if key != "sops"}
    if "sops_mac" in map_at(data, "data"):
        return data | {"data": {k: v for k, v in data["data"].items() if not k.startswith("sops_")}}
    return data
