# The service's settings, at their defaults. A repository's own are in its .ci-bot.yaml.
#
# The environment wins over this file: `port` is CI_BOT_PORT, and `gitlab.token` is
# CI_BOT_GITLAB_TOKEN. Keep secrets out of this file: set them in the environment, or name a file
# that holds one, as in `token_file: /run/secrets/token` or CI_BOT_GITLAB_TOKEN_FILE.

# Where the receiver listens. In a container, use 0.0.0.0.
host: 127.0.0.1
port: 8080
# Where people reach the bot. With it, comments link to the full report.
public_url:
# Valkey or Redis, as redis://, rediss:// or unix://. Without it, `ci-bot serve` runs its own,
# and keeps its data in valkey_dir (by default, `valkey` in the data folder).
redis_url:
valkey_dir:
# How many workers `ci-bot serve` runs.
workers: 2
# text or json
log_format: text

# The name of the status that branch protection requires.
status_name: ci-bot
# Render merge requests from forks without waiting for a `recheck` from someone with write access.
render_forks: false
# Fetch nothing but the repository itself. What needs more is reported as not checked.
offline: false
# Keep a throw-away Kubernetes API server running, for what schemas cannot check.
apiserver: true
# Render target branches in the background, at the start and after each push, for quick reviews.
warm_cache: true
# Folders on this machine with CRDs that clusters get from outside git, for every repository.
crd_folders: []
# Seconds until a job is killed. It is started once more, and then its status fails.
job_timeout: 600
# Seconds after which a long review lets waiting jobs go first, and then resumes. 0 for never.
turn_seconds: 10
# How often a job is tried again when the forge fails, after 2, 4, 8... seconds, before its status
# fails. A merge queue's entry stays pending for as many attempts.
retries: 6
# Seconds to gather pushes to a target branch before it is checked and its merge requests refreshed.
refresh_delay: 30
# Seconds between searches for merge requests whose status is missing or wrong. 0 turns them off.
sweep_interval: 600
# Days for which a full report stays reachable.
report_days: 14

# Ask for a login on reports, as well as their link (docs/security.md). Either way will do.
reports:
  # Basic authentication, once the secret `password` is set.
  username: ci-bot
  # A header, such as X-Forwarded-User, that a login proxy sets, and the addresses or networks from
  # which that proxy connects.
  proxy_header:
  proxies: []

threads:
  # The most inline threads that are open at once. 0 turns them off.
  limit: 10
  # Open threads for warnings too. An open thread can block a merge.
  warnings: false

commands:
  prefix: /ci-bot
  # For each user and repository.
  per_minute: 10
  # Whether a maintainer may override the errors of their own merge request.
  author_may_override: true

# Charts, OCI artifacts, other git repositories and remote bases (docs/sources.md).
sources:
  # The service fetches only over HTTPS, from public addresses and the forges below. Name here what
  # else it may reach: charts.corp.example, "*.corp.example:5000", 10.8.0.0/16, http://old.example
  allow: []
  # Hosts that are never asked. A change to what comes from them passes as "not checked".
  out_of_sight: []
  # Each goes only to its own host, and is never used for a fork or a remote base. Whoever can
  # push to a repository that it serves can read, in a diff, all that it can read.
  #   - host: registry.corp.example
  #     username: ci-bot
  #     password_file: /run/secrets/registry    # or password_env: REGISTRY_PASSWORD
  #     repositories: [team/fleet, team/apps/*] # by default, those that an allow-list names in full
  credentials: []
  # A config.json of Docker, whose logins and credential helpers serve other hosts. By default, the
  # one in $DOCKER_CONFIG.
  docker_config:
  # Whom those serve, as `repositories` above.
  docker_repositories: []
  # Fetch from the replacement whatever starts with the prefix.
  #   - {prefix: ghcr.io, replacement: registry.corp.example/ghcr}
  mirrors: []
  # Ask registries whether the images that a change newly names exist.
  check_images: true
  # Certificates to trust besides the system's and the forges'.
  ca_file:
  # An HTTP proxy, such as http://proxy.corp.example:3128, and the hosts to reach without it.
  proxy:
  no_proxy: []
  # The longest silence of a server, the longest download, and how often each is tried.
  timeout_seconds: 15
  download_seconds: 120
  attempts: 3
  # How long one review waits for a host that asks for it with Retry-After.
  wait_seconds: 60
  # For each source.
  max_download_mib: 256
  max_unpacked_mib: 512
  max_files: 100000

# A forge is in use once it has a token, and a webhook secret or poll_seconds. For each one:
#   poll_seconds  how often to ask the forge for news, where no webhook can arrive; 0 for never
#   ca_file       the certificates to trust, for a forge with a private CA
#   repositories  the allow-list; * matches anything, subgroups included
#   advisory      repositories whose status never fails, though the bot comments; ["*"] for all
#   watch         repositories in which pushes to the branches that clusters follow are checked
#   fleets        for repositories with no clusters of their own, the fleet that deploys them:
#                   team/apps/*: team/fleet        # or team/fleet@branch
#   live          real clusters that get a dry run of each merge request, forks apart (docs/live.md):
#                   - {repository: team/fleet, cluster: prod, kubeconfig: /etc/ci-bot/prod.yaml}
#                 An entry may name a `context`. `kubeconfig: in-cluster` is the pod's own account
#   bots          accounts that are programs, besides those that the forge marks as such. By default
#                   ["*[bot]", "*-bot", "*_bot", renovate, dependabot]
# These choose the merge requests to review (docs/organisations.md). By default, all are:
#   skip_drafts: true
#   only_labels, skip_labels, only_authors, skip_authors, only_targets, skip_targets: [a, "b*"]

# docs/gitlab.md. Secrets: token, and webhook_secret or signing_token.
gitlab:
  url: https://gitlab.com
  poll_seconds: 0
  ca_file:
  repositories: ["*"]
  advisory: []
  watch: ["*"]
  fleets: {}
  live: []
  # Seconds to wait for CI to make its pipeline, into which the status then goes.
  pipeline_wait: 3

# docs/github.md. Secrets: webhook_secret, and private_key (with app_id) or token.
github:
  url: https://github.com
  # Only if the API is not in its usual place.
  api_url:
  app_id:
  poll_seconds: 0
  ca_file:
  repositories: ["*"]
  advisory: []
  watch: ["*"]
  fleets: {}
  live: []

# docs/gitea.md, also for Forgejo. Secrets: token and webhook_secret.
gitea:
  url:
  poll_seconds: 0
  ca_file:
  repositories: ["*"]
  advisory: []
  watch: ["*"]
  fleets: {}
  live: []

# Further servers, or further logins to one. Each takes `forge` and that forge's settings.
#   corp:                     # its webhooks go to /webhooks/corp
#     forge: gitlab
#     url: https://git.corp.example
#     token_file: /run/secrets/corp    # or CI_BOT_INSTANCES_CORP_TOKEN
instances: {}
