"""From an object's field to the line that wrote it."""

from ci_bot.engine.objects.secret_values import secrets_of, without_secrets_of
from ci_bot.engine.trace import made
from ci_bot.engine.trace.absence import why_absent
from ci_bot.engine.trace.bumps import bump_location
from ci_bot.engine.trace.definitions import lead_for, quoted_setting_of, setting_of
from ci_bot.engine.trace.edited import changed_fields, likeliest_line, reads_unknown
from ci_bot.engine.trace.locate import (
    entry_spot,
    locate_file,
    locate_offset,
    locate_reference,
    locate_spec,
    locate_use,
    locate_variable,
    replay,
    spot,
    texts_in,
)
from ci_bot.engine.trace.made import chart_location, value_location
from ci_bot.engine.trace.removal import locate_removal
from ci_bot.engine.trace.replay import AppliedPatch, Lineage
from ci_bot.engine.trace.writers import Spot, Writer
