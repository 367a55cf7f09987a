"""How large an input may be. Each limit is far above real use; past it, input is refused before it fills memory."""

MB = 1024 * 1024

ROW_BYTES = 16 * MB
"""One line, CSV record or database cell."""

DOCUMENT_BYTES = 128 * MB
"""Anything that must be held whole, after decompression: a YAML file, one JSON value, a workbook, a pack."""

NESTING = 100
"""Levels of lists and mappings in one value."""

ALIAS_NODES = 1_000_000
"""Values that the aliases of one YAML file may expand to."""

GZIP_RATIO = 500
"""Decompressed bytes for each compressed byte, once more than DOCUMENT_BYTES have come out."""
