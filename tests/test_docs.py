import re
from pathlib import Path

from detector.settings.training import resolve_train_settings
from docs.generate_tables import DOCS, iter_fields, update_tables
from labelengine.settings import Settings

ROOT = Path(__file__).parents[1]


def test_the_generated_tables_are_current():
    pages = {path.name: path.read_text() for path in DOCS.glob("*.md")}
    stale_pages = [name for name, text in pages.items() if update_tables(text) != text]
    assert not stale_pages, "run `python docs/generate_tables.py`"
    assert "| `tiles.size` | `1024` |" in pages["settings.md"]
    assert "| `optimiser.lr` |" in pages["training-settings.md"]


def test_a_stale_table_is_rewritten():
    page = (DOCS / "settings.md").read_text()
    assert update_tables(page.replace("`1024`", "`512`")) == update_tables(page)


def test_every_setting_has_a_description():
    for settings in (Settings(), resolve_train_settings({"model": "cage-s"})):
        assert [key for key, _, description in iter_fields(settings) if not description] == []


def test_links_between_pages_resolve():
    broken_links = [
        (page.name, link)
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
        if not (page.parent / link).exists()
    ]
    assert not broken_links
