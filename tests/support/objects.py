"""Valid objects for tests to start from."""

from tests.support.repos import manifest


def deployment(name="web", container=None, pod=None, namespace="default", **spec):
    labels = {"app": name}
    containers = [{"name": "main", "image": f"{name}:1.0.0"} | (container or {})]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers} | (pod or {})}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template} | spec
    return manifest("apps/v1", "Deployment", name, namespace, spec=spec)


def scaled(name, replicas):
    """A strategic-merge patch."""
    return manifest("apps/v1", "Deployment", name, "default", spec={"replicas": replicas})


def claim(name, namespace="default", **metadata):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, namespace, metadata=metadata, spec=spec)


def namespace(name):
    return manifest("v1", "Namespace", name, "")


def running(image, name="web", pod=None, **container):
    return deployment(name, {"image": image} | container, pod)
