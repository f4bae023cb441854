"""`report.html`: one offline page that summarises a corpus."""

from labelengine.report.page import write_report

__all__ = ["write_report"]
