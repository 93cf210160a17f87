"""Working with text: words, times, Markdown, YAML and JSONL."""
