"""The consoles that commands print to."""

from labelengine.core.terminal import create_console

stdout = create_console()
stderr = create_console(stderr=True)
