"""Flux's own kinds, each as its group and its kind."""

KUSTOMIZATION = ("kustomize.toolkit.fluxcd.io", "Kustomization")
HELM_RELEASE = ("helm.toolkit.fluxcd.io", "HelmRelease")
GIT_REPOSITORY = ("source.toolkit.fluxcd.io", "GitRepository")
GENERATOR = ("source.extensions.fluxcd.io", "ArtifactGenerator")
RESOURCE_SET = ("fluxcd.controlplane.io", "ResourceSet")
