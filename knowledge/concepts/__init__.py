"""Reading, editing, importing and exporting concepts."""
