"""Exports a corpus, or a selection of it, in the formats of trainers and review tools."""

from labelengine.export.exporter import ExportResult, Format, export

__all__ = ["ExportResult", "Format", "export"]
