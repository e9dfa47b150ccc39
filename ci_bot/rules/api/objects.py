"""Clusters, Kustomizations, releases and their objects, as a rule sees them."""

from ci_bot.engine.artifacts.fetching import CONTENT_FIELDS, address_of, logs_in
from ci_bot.engine.diff.coverage import (
    behind_faults,
    behind_object,
    behind_release,
    changed_files,
    read_by,
)
from ci_bot.engine.diff.fleet_change import Reader, builds_of
from ci_bot.engine.diff.masking import shown
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.pruning import is_namespaced, prune_outcome
from ci_bot.engine.diff.releases import ReleaseChange
from ci_bot.engine.discovery.clusters import settings_of
from ci_bot.engine.discovery.inferred import passed_over
from ci_bot.engine.objects.faults import (
    BuildFailed,
    NoApiVersion,
    NotChecked,
    PathNotFound,
    RemoteFailed,
    SameObjectTwice,
    SetNotRendered,
    SourceFailed,
    SourceNotFound,
    first_transient,
)
from ci_bot.engine.objects.manifest import Fault, FromChart, FromSet, Variable, source_named
from ci_bot.engine.objects.secret_values import is_password, put_into_secrets
from ci_bot.engine.substitution.variables import Gone
from ci_bot.engine.validation.validator import kubernetes_version
