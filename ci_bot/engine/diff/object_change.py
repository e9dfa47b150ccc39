"""What a change does to one object."""

from ci_bot.core.objects import ObjectId
from ci_bot.core.report import Action
from ci_bot.core.structs import struct
from ci_bot.engine.objects.manifest import Manifest


@struct
class ObjectChange:
    action: Action
    before: Manifest | None
    after: Manifest | None

    @property
    def manifest(self) -> Manifest:
        """The head's version, or the base's of what is gone."""
        manifest = self.after or self.before
        assert manifest
        return manifest

    @property
    def id(self) -> ObjectId:
        return self.manifest.id

    @property
    def moved(self) -> bool:
        """From one Kustomization to another."""
        if not self.before or not self.after or self.after.release:
            return False
        return self.before.owner.key != self.after.owner.key
