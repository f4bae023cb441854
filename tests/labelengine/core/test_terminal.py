from rich.table import Table

from labelengine.core.terminal import create_console


def test_control_characters_and_markup_stay_text(capsys):
    name = "\x1b]0;title\x07[red]car\x9b2J\u202e"
    table = Table(name)
    table.add_row(name)
    create_console().print(name, table)
    output = capsys.readouterr().out
    assert output.count("[red]car") == 3
    assert not set("\x1b\x07\x9b\u202e") & set(output)
