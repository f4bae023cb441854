"""Composes a caption from the boxes alone."""

import random

from labelengine.captions.annotations import AnnotationSummary
from labelengine.captions.descriptions import Description, describe_group, format_list

_OPENING_TEMPLATES = (
    "An aerial view of {}.",
    "This aerial shot shows {}.",
    "Seen from the air, the scene contains {}.",
    "The photo, taken from above, shows {}.",
    "A view from above takes in {}.",
    "In this aerial photo there {be} {}.",
)
_NADIR_TEMPLATES = (
    "A view from straight above of {}.",
    "Seen from straight above, the scene contains {}.",
    "The photo, taken from straight above, shows {}.",
)
_CONTINUATIONS = ("There {be} also {}.", "The picture also shows {}.", "Also in view {be} {}.")
_POSITIONAL_TEMPLATES = (
    "{subject} can be seen {position}.",
    "{subject} {appear} {position}.",
    "{subject} {be} visible {position}.",
    "{position} there {be} {subject}.",
    "{position} {be} {subject}.",
)


def compose_caption(summary: AnnotationSummary, seed: str) -> str:
    """Deterministic in `summary` and `seed`. The wording varies with `seed`."""
    generator = random.Random(seed)
    remaining = [describe_group(group) for group in summary.groups]
    templates = [*_POSITIONAL_TEMPLATES, *_CONTINUATIONS]
    generator.shuffle(templates)
    template = generator.choice(_NADIR_TEMPLATES if summary.is_nadir else _OPENING_TEMPLATES)
    sentences = []
    while remaining:
        first = remaining.pop(0)
        if template in _POSITIONAL_TEMPLATES:
            sentences.append(_format_positional(template, first))
        else:
            # A compound position would run into the next description.
            is_simple = not first.is_majority and " and " not in first.position
            is_paired = remaining and is_simple and generator.random() < 0.6
            items = [first, remaining.pop(0)] if is_paired else [first]
            sentences.append(
                template.format(format_list(list(map(str, items))), be=_conjugate_be(first))
            )
        template = templates[len(sentences) % len(templates)]
    return " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences)


def _format_positional(template: str, item: Description) -> str:
    if not item.position:
        return f"{item.subject} are scattered over the scene."
    if item.is_majority:
        return f"{item.subject} are in view, mostly {item.position}."
    appear = "appear" if item.is_plural else "appears"
    return template.format(
        subject=item.subject, position=item.position, be=_conjugate_be(item), appear=appear
    )


def _conjugate_be(item: Description) -> str:
    return "are" if item.is_plural else "is"
