"""Kubernetes objects: their identity, and safe access to fields that may hold anything."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]
FieldPath = tuple[str | int, ...]

CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
NAMESPACE = ("", "Namespace")
# In an id that is a pattern.
ANY = "*"
# Where each kind of workload has its pod.
PODS: dict[tuple[str, str], tuple[str, ...]] = {
    ("", "Pod"): (),
    ("", "ReplicationController"): ("spec", "template"),
    ("batch", "Job"): ("spec", "template"),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
    ("argoproj.io", "Rollout"): ("spec", "template"),
    **{
        ("apps", kind): ("spec", "template")
        for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
    },
}
_NESTED = (dict, list)


class ObjectId(NamedTuple):
    """What Flux's inventory knows an object by. The API version is no part of it."""

    group: str
    kind: str
    namespace: str
    name: str
    # The cluster that a `kubeConfig` sends it to. Empty for the one that runs the root.
    destination: str = ""

    @classmethod
    def of(cls, data: object, destination: str = "") -> "ObjectId":
        return cls(
            text_at(data, "apiVersion").rpartition("/")[0],
            text_at(data, "kind"),
            text_at(data, "metadata", "namespace"),
            text_at(data, "metadata", "name"),
            destination,
        )

    def on(self, destination: str) -> "ObjectId":
        return self if destination == self.destination else self._replace(destination=destination)

    def beside(self, group: str, kind: str, name: str, namespace: str = "") -> "ObjectId":
        """What this object refers to: in its cluster and, unless one is named, its namespace."""
        return ObjectId(group, kind, namespace or self.namespace, name, self.destination)

    @property
    def home(self) -> "ObjectId":
        """Its Namespace."""
        return ObjectId(*NAMESPACE, "", self.namespace, self.destination)

    @property
    def key(self) -> str:
        """Tells it from the others of its kind, on every destination."""
        return self.qualified_name + (f" on {self.destination}" if self.destination else "")

    @property
    def qualified_name(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    def fits(self, pattern: "ObjectId") -> bool:
        """A part of the pattern may be `*`, and its name may start with one."""
        group, kind, namespace, name, destination = pattern
        return (
            (name == self.name or (name[:1] == ANY and self.name.endswith(name[1:])))
            and namespace in (ANY, self.namespace)
            and kind in (ANY, self.kind)
            and (ANY in (group, self.group) or group == self.group)
            and destination in (ANY, self.destination)
        )

    def __str__(self) -> str:
        return f"{self.kind}/{self.qualified_name}"


def value_at(data: object, *path: str | int) -> Any:
    """The value at a path, or None if the data has another shape."""
    return _at(data, path)


def _at(data: object, path: FieldPath) -> Any:
    for step in path:
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            return None
    return data


def text_at(data: object, *path: str | int) -> str:
    value = _at(data, path)
    return value if isinstance(value, str) else ""


def map_at(data: object, *path: str | int) -> Json:
    value = _at(data, path)
    return value if isinstance(value, dict) else {}


def list_at(data: object, *path: str | int) -> list[Any]:
    value = _at(data, path)
    return value if isinstance(value, list) else []


def dotted(path: FieldPath) -> str:
    """("spec", "ports", 0) as spec.ports[0]."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")


def walk(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Every value below this one, parents first, each with its path."""
    # Not by recursion, which would hand each value up through all the levels above it.
    levels = [(path, _entries(value))]
    while levels:
        above, entries = levels[-1]
        for step, each in entries:
            yield (here := (*above, step)), each
            if isinstance(each, _NESTED):
                levels.append((here, _entries(each)))
                break
        else:
            levels.pop()


def _entries(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        return iter(value.items())
    return enumerate(value if isinstance(value, list) else ())


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy that shares no map or list, with each scalar changed. Keys stay."""
    if isinstance(value, dict):
        return {key: map_scalars(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_scalars(each, change) for each in value]
    return change(value)


def is_global(kind: str) -> bool:
    """Whether its name says that it has no namespace."""
    return (kind.startswith("Cluster") and kind != "Cluster") or kind.endswith(
        ("Class", "Namespace")
    )


def is_workload(kind: str) -> bool:
    return any(kind == each for _, each in PODS)


def containers_in(data: Any) -> Iterator[tuple[FieldPath, Json]]:
    """In an object of any kind, wherever it holds a pod."""
    lists = ("containers", "initContainers", "ephemeralContainers")
    is_a_schema = text_at(data, "kind") == CRD[1]  # it only describes pods, and is large
    for path, each in () if is_a_schema else walk(data):
        if len(path) > 1 and path[-2] in lists and isinstance(each, dict):
            yield path, each


_IMAGES = ("image", "imageName")


def images_in(data: Any) -> Iterator[str]:
    """Containers name an image in one text, and Helm values often in a repository and a tag."""
    for path, each in walk(data):
        if isinstance(each, str) and (path[-1] in _IMAGES or path[-2:] == ("image", "reference")):
            yield each
        elif path[-1] == "image" and text_at(each, "repository") and value_at(each, "tag"):
            yield f"{each['repository']}:{each['tag']}"


def differences(old: Any, new: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Paths in `new`. That of a field which is gone ends in a step that `new` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            if key in old and key in new:
                yield from differences(old[key], new[key], (*path, key))
            else:
                yield (*path, key)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _in_lists(old, new, path)
    elif old != new or type(old) is not type(new):
        yield path


def _in_lists(old: list[Any], new: list[Any], path: FieldPath) -> Iterator[FieldPath]:
    changed = [index for index, item in enumerate(new) if item not in old]
    left = [item for item in old if item not in new]
    if len(changed) == len(left) == 1:
        yield from differences(left[0], new[changed[0]], (*path, changed[0]))
        return
    by_name = {text_at(item, "name"): item for item in left if text_at(item, "name")}
    for index in changed:
        before = by_name.get(text_at(new[index], "name"))
        yield from differences(before, new[index], (*path, index))
    if not changed and old != new:
        yield path


def by_names(data: Any, path: FieldPath) -> tuple[str, ...]:
    """A path that stays the same when other items join a list."""
    steps = []
    for step in path:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
            steps.append(text_at(data, "name"))
        else:
            data = data.get(step) if isinstance(data, dict) else None
            steps.append(str(step))
    return tuple(steps)


def texts_in(value: Any) -> Iterator[tuple[FieldPath, str]]:
    """Every key and every text of a JSON value, each with its path."""
    for path, each in walk(value):
        yield from ((path, text) for text in (path[-1], each) if isinstance(text, str))
