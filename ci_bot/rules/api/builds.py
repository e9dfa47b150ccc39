"""What a kustomize build reads, and why it fails."""

from ci_bot.engine.builds.contents import kinds_in
from ci_bot.engine.builds.plan import Entry, Plan
from ci_bot.engine.builds.reads import FileRole, Reference, of_kustomization
from ci_bot.engine.builds.salvage import Culprit, find_culprit
