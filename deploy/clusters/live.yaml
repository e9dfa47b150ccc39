# The account for live dry runs. Kubernetes has no right to dry runs alone, so it gets WRITE verbs,
# and the policy below refuses whatever it sends for real. Never apply the role without the policy.
# It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ci-bot-dry-run-only
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
  matchConditions:
    # In any namespace. For a user of another kind, such as a cloud's identity, add its name.
    - name: is-ci-bot
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:ci-bot-live$')
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: this account may only send dry runs
      reason: Forbidden
    # By this refusal `ci-bot doctor` sees that the policy holds, without trying a write.
    - expression: "!has(request.name) || request.name != 'ci-bot-policy-probe'"
      message: ci-bot-policy-probe is always refused
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ci-bot-dry-run-only
spec:
  policyName: ci-bot-dry-run-only
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ci-bot-live
  namespace: flux-system
---
# Add the groups of your own CRDs. A kind that is missing here is reported as not checked.
#
# Do not use `*` for groups or for the core resources. Policies do not apply to admission's own
# kinds, to the kubelet behind nodes/proxy, or to every aggregated API.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ci-bot-live
rules:
  # The answer to a dry run holds the live object, so `patch` on Secrets can read any Secret.
  - apiGroups: [""]
    resources:
      - configmaps
      - limitranges
      - namespaces
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - resourcequotas
      - secrets
      - serviceaccounts
      - services
    verbs: [create, patch]
  - apiGroups:
      - apiextensions.k8s.io
      - apps
      - autoscaling
      - batch
      - networking.k8s.io
      - policy
      - scheduling.k8s.io
      - storage.k8s.io
      - helm.toolkit.fluxcd.io
      - image.toolkit.fluxcd.io
      - kustomize.toolkit.fluxcd.io
      - notification.toolkit.fluxcd.io
      - source.toolkit.fluxcd.io
      - cert-manager.io
      - external-secrets.io
      - gateway.networking.k8s.io
      - monitoring.coreos.com
    resources: ["*"]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ci-bot-live
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ci-bot-live}
subjects:
  - {kind: ServiceAccount, name: ci-bot-live, namespace: flux-system}
