# Copy deploy/kubernetes into your fleet as apps/ci-bot, and this file into a cluster's folder.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: ci-bot
  namespace: flux-system
spec:
  interval: 10m
  path: ./apps/ci-bot
  prune: true
  wait: true
  sourceRef: {kind: GitRepository, name: flux-system}
  images:
    - {name: ci-bot, newName: registry.example.com/ci-bot, newTag: 0.2.0}
  # With KEDA:
  # components: [autoscaling]
