"""The `Proposer` interface, its registry and the built-in proposers."""

from labelengine.labelling.proposers.base import Proposer, get_proposals, has_proposals
from labelengine.labelling.proposers.registry import create_proposers

__all__ = ["Proposer", "create_proposers", "get_proposals", "has_proposals"]
