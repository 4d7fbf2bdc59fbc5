"""Small helpers that know nothing of Shapley values.

- `forms`: the kinds of table in which users hold their rows.
- `files`: writing a file safely.
- `compiling`: machine code and threads.
"""
