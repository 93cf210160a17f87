"""Text and its formats, with no knowledge of the database.

`strings` cleans and shortens outside text, `snippets` cuts it to what matches, and `letters` splits it into words.
`jsonl` reads day files, `frontmatter` edits a concept's YAML, and `diffs` compares and merges lines. Markdown becomes
HTML in `markdown_html`, and plain words in `markdown_plain`. `timestamps` reads and writes times.
"""
