"""From a rendered field back to the file and line that wrote it."""
