"""Lists, downloads and reads the files of a source."""
