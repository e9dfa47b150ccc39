apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: platform
  namespace: flux-system
spec:
  interval: 10m
  path: ./platform
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
  namespace: flux-system
spec:
  interval: 10m
  path: ./apps
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
  dependsOn:
    - name: platform
  postBuild:
    substitute:
      CLUSTER: staging
      REPLICAS: "2"
      SELECTOR: 'cluster="staging"'
      ACCOUNT_ID: "220871346905"
      VAULT_ROLE: "c3RhZ2luZy1yb2xl"
