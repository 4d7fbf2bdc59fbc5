"""Answers that students might give, one file a chapter, for test_exercise_checks.py.

Each file has `NAMES`, which gives for each label the names that the exercise asks for, and three
lists:

- `RIGHT`: `(label, answer)`, at least three for each exercise, written differently.
- `WRONG`: `(label, answer, part of the hint that it must get)`.
- `UNREADABLE`: `(label, answer, part of the form that it must be told)`.

An answer is code, or a pair `(old, new)` that edits the book's solution.
"""
