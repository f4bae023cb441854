"""Fixtures for the report tests."""

from tests.support.browser import chromium

__all__ = ["chromium"]
