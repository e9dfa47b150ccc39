"""What a real cluster says of an object, in a dry run."""

from ci_bot.engine.validation.live import (
    NEEDS_THE_CHANGE,
    as_flux_sends,
    has_unknown_values,
    retold,
    why_left_out,
)
from ci_bot.kube.dry_runs import MOST_OBJECTS, DryRun, Outcome, Reply
