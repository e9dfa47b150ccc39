# Cases that have no recording.
unjudged:
  - why: It needs Flux 2.10, and the rig runs 2.9.
    names:
      - alerts-move-to-v1-pinned
      - alerts-move-to-v1-range
      - artifact-for-another-namespace
      - chart-inline-oci-added-pinned
      - chart-inline-oci-bumped-pinned
      - gate-new-in-2-10
      - gate-new-in-2-10-range
  - why: It needs what Flux 2.9 has dropped, an API version or Helm 3.
    names:
      - flux-before-2-serves-alpha-apis
      - null-default-under-helm-3
      - version-from-unlisted-components
      - version-only-assumed
  - why: It needs another Kubernetes than 1.34.
    names:
      - chart-needs-kubernetes-1-35
      - kubernetes-version-raised
      - mutating-policy-v1-set
  - why: It applies to a second cluster, and the rig has one.
    names:
      - remote-release-stored-in-hub-namespace
      - spoke-claim-pruned-while-sibling-keeps-it
      - spoke-has-a-newer-crd
      - spoke-kubeconfigs-of-one-name
      - spoke-kustomizations-of-one-name
      - spoke-variables-are-not-the-hubs
  - why: There is no key to its encrypted files.
    names:
      - secret-sops-under-a-root-outside-git
      - secret-sops-with-decryption
      - sops-configmap-generator-is-not-decrypted
      - sops-encrypted-patch-file
      - sops-file-copied-from-other-cluster
      - sops-plain-key-under-a-go-regex
      - subst-from-encrypted-secret
      - valid-encrypted-variable-against-a-pattern
  - why: It depends on the answer of a webhook, and none runs.
    names:
      - apply-webhooks-are-not-called
      - clash-two-ingresses-one-host
      - policy-kyverno-denies-release
      - prom-expression-refused-by-webhook
      - variables-from-a-mutating-webhook
  - why: It depends on what an operator makes, and none runs.
    names:
      - discover-instance-in-a-values-file
      - external-secret-of-values-deleted
      - resource-set-input-in-capitals
      - resource-set-secret-copied-from-another
      - resource-set-uses-a-helm-only-function
  - why: It is about a base or a chart that only the cluster can fetch, and does not say what is in it.
    names:
      - hidden-child-of-unreachable-remote
      - release-removed-chart-out-of-reach
      - source-remote-base-replaced-by-gitrepository
  - why: Its source is suspended from the first commit on, so Flux never gets an artifact.
    names:
      - source-suspended
  - why: It is about a folder of which git does not show whether a cluster applies it.
    names:
      - cluster-called-shared
      - discover-no-cluster-in-a-nested-template

# Rules whose errors are of a failure that the rig cannot see. The second rule excuses them.
unseen_errors:
  - why: Only a kubelet refuses it, and there is no node.
    names:
      - container-cannot-start
      - invalid-image
  - why: The repository's own policy forbids it, of which Flux knows nothing.
    names:
      - house

# Cases that the third rule does not bind.
unseen_changes:
  - why: An object is named after the release's revision, which only the cluster knows.
    names:
      - helm-job-named-by-revision
  - why: The chart needs a value from outside git, and the report says that it was not checked.
    names:
      - helm-values-from-secret-outside-git
  - why: The server stops showing a field of an object that nobody applies.
    names:
      - crd-loses-a-field-of-a-suspended-object
