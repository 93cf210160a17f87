"""Best-effort removal of secrets from text. Start at `redactor.redact`.

To add a new kind of secret, go by how it can be recognised:

    by its own prefix or format   ghp_…, sk-ant-…       `token_formats.TOKENS` (the usual case: one line)
    by the name that it is given  DB_PASSWORD=…         `names.SECRET_WORDS` and `names.SECRET_NAME`
    by a new syntax after a name  password := …         `separators.FORMS`
    by the text around it         https://me:…@host     `places.PLACES`
    by a command's option         redis-cli -a …        `places.PASSWORD_OPTIONS` and `places.OPTION`

Then add an example to tests/memories/redaction/test_redaction.py: to `VENDOR_TOKENS` for a prefix or format, and to
`SPELLINGS` for the rest. To keep a harmless value, add it to `values.ORDINARY`, and an example to `HARMLESS`.

A known format is always removed. Any other value gets a `values.Rating` for how much it looks like a secret, and is
removed if that reaches the threshold which its name, syntax or place sets.

Keep the time linear in the text: a pattern starts at a literal or a word boundary, and either consumes what it scans
or scans a bounded stretch.
"""
