"""The class names of a corpus, their hierarchy, and the mapping of model outputs to them."""

from labelengine.vocabulary.extension import extend_vocabulary
from labelengine.vocabulary.terms import Vocabulary

__all__ = ["Vocabulary", "extend_vocabulary"]
