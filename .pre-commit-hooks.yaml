- id: tracegold-check
  name: tracegold check
  description: The staged cases and decisions are valid, and hold no personal data.
  entry: tracegold check --staged
  language: system
  pass_filenames: false
  files: \.(ya?ml|jsonl)$
