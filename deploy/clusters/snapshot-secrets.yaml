# Optional: adds the names and keys of Secrets to a snapshot. ci-bot writes down no value, but
# Kubernetes has no right to keys alone, so whoever holds the account's token can read every Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ci-bot-snapshot-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ci-bot-snapshot-secrets
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ci-bot-snapshot-secrets}
subjects:
  - {kind: ServiceAccount, name: ci-bot-snapshot, namespace: flux-system}
