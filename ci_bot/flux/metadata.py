"""The labels, annotations and fields that steer how Flux applies and prunes an object."""

from collections.abc import Iterator

from ci_bot.core.objects import FieldPath, Json, ObjectId, list_at, map_at, text_at

GROUP = "kustomize.toolkit.fluxcd.io"
OWNER_NAME, OWNER_NAMESPACE = f"{GROUP}/name", f"{GROUP}/namespace"


def has_switch(data: object, name: str, value: str, group: str = GROUP) -> bool:
    """Whether a switch such as `prune: disabled` is set, as a label or as an annotation."""
    key, metadata = f"{group}/{name}", map_at(data, "metadata")
    label, annotation = text_at(metadata, "labels", key), text_at(metadata, "annotations", key)
    return value.lower() in (label.lower(), annotation.lower())


def is_ignored(data: object) -> bool:
    """Whether Flux neither applies nor prunes an object."""
    return has_switch(data, "reconcile", "disabled") or has_switch(data, "ssa", "Ignore")


def is_encrypted(data: object) -> bool:
    return bool(text_at(data, "sops", "mac"))


def with_metadata(data: Json, labels: Json, annotations: Json) -> Json:
    """Add entries as the controller does, which loses the others if one of them is no string."""
    metadata = dict(map_at(data, "metadata"))
    for place, added in (("labels", labels), ("annotations", annotations)):
        if added:
            own = map_at(metadata, place)
            readable = all(value is None or isinstance(value, str) for value in own.values())
            metadata[place] = ({k: v or "" for k, v in own.items()} if readable else {}) | added
    return data | {"metadata": metadata}


def is_protected(live: Json) -> bool:
    """Only the object in the cluster counts, so protection must already be on the base."""
    return has_switch(live, "prune", "disabled") or is_ignored(live)


def prunes(spec: Json) -> bool:
    return spec.get("prune") is True


def deletes_its_objects(spec: Json) -> bool:
    """What a Kustomization with this spec does when it is deleted itself."""
    if spec.get("suspend") is True:
        return False
    policy = text_at(spec, "deletionPolicy") or "MirrorPrune"
    return prunes(spec) if policy == "MirrorPrune" else policy != "Orphan"


def dependencies_of(own: ObjectId, data: Json) -> list[ObjectId]:
    """Each is of the dependant's own kind."""
    return [
        own._replace(namespace=text_at(e, "namespace") or own.namespace, name=text_at(e, "name"))
        for e in list_at(data, "spec", "dependsOn")
    ]


def health_checks(spec: Json, destination: str) -> Iterator[tuple[FieldPath, ObjectId]]:
    """Flux gives an entry no default namespace, and ignores them all under `wait: true`."""
    for index, entry in enumerate(
        [] if spec.get("wait") is True else list_at(spec, "healthChecks")
    ):
        group = (text_at(entry, "apiVersion") or "apps/v1").rpartition("/")[0]
        kind, namespace, name = (text_at(entry, key) for key in ("kind", "namespace", "name"))
        if kind and name:
            field = ("spec", "healthChecks", index, "name")
            yield field, ObjectId(group, kind, namespace, name, destination)
