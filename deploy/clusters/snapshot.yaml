# The account for `ci-bot snapshot`. It can only read, and it cannot read Secrets.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ci-bot-snapshot
  namespace: flux-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ci-bot-snapshot
rules:
  - apiGroups: [""]
    resources: [namespaces, resourcequotas, limitranges, serviceaccounts]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
  # For the versions and flags of Flux's controllers.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups: [storage.k8s.io, networking.k8s.io, scheduling.k8s.io]
    resources: [storageclasses, ingressclasses, priorityclasses]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - validatingwebhookconfigurations
      - mutatingwebhookconfigurations
    verbs: [list]
  - apiGroups: [kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io, source.toolkit.fluxcd.io]
    resources: [kustomizations, helmreleases, gitrepositories, ocirepositories, buckets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ci-bot-snapshot
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ci-bot-snapshot}
subjects:
  - {kind: ServiceAccount, name: ci-bot-snapshot, namespace: flux-system}
