"""Captions: prompts, validation against the boxes, and template captions."""
