"""Prompts for the captioner. Their text is part of the inference cache key."""

from collections.abc import Sequence
from typing import NamedTuple

from labelengine.captions.annotations import AnnotationSummary
from labelengine.captions.descriptions import describe_group, format_list

PROMPT_VERSION = 1

_INSTRUCTIONS = """Write one paragraph of at most 120 words that describes this aerial image. \
Begin with the setting. Then describe the listed objects: their colours, what they are doing and \
where they are, with any small detail or lettering that you can clearly see.
- Name every kind of object in the list, in the list's own words.
- Keep the list's numbers and positions. If it gives no number, give none. Count nothing else.
- Word positions as the list does, without coordinates.
- State only what you can see for certain. Do not say what is absent, and add no mood or opinion.
- Write plain prose, without lists or headings.
"""


class Prompt(NamedTuple):
    preamble: str
    text: str
    prefill: str
    max_tokens: int


def build_full_prompt(summary: AnnotationSummary, violations: Sequence[str]) -> Prompt:
    """For a model that follows instructions; `violations` are from its first attempt."""
    text = f"Objects: {'; '.join(str(describe_group(group)) for group in summary.groups)}."
    if summary.is_nadir:
        text += "\nThe photo was taken from straight above."
    if violations:
        text += f"\nAn earlier description was refused: {'; '.join(violations)}. Avoid that."
    return Prompt(_INSTRUCTIONS, text, "", 300)


def build_short_prompt(summary: AnnotationSummary) -> Prompt:
    """For SmolVLM, which ignores the list if given rules, and hallucinates in long outputs."""
    objects = format_list([describe_group(group).subject for group in summary.groups])
    text = (
        f"Objects: {objects}.\n"
        "Write a short caption for this aerial photo that mentions all the objects and the place."
    )
    prefill = f"An aerial view{' from straight above' if summary.is_nadir else ''} of"
    return Prompt("", text, prefill, 20 + 6 * len(summary.groups))
