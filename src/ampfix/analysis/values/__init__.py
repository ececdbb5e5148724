"""Where values come from and where they go. These modules depend on each other in cycles."""

from ampfix.analysis.values import calls, flow, transfer
from ampfix.analysis.values.providers import PROVIDERS

PROVIDERS.evaluate = transfer.evaluate
PROVIDERS.bound = transfer.bound
PROVIDERS.members = transfer.members_of
PROVIDERS.keyword_values = calls.keyword_values
PROVIDERS.uses = flow.uses
PROVIDERS.follow = flow.follow
