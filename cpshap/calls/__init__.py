"""Calls to the user's model: counting them, and paying for none twice.

- `ledger`: the count for one piece of work, and its limit.
- `asking`: the way of a masked copy: to the memo, then to the cache, and only then to the model.
- `memo`: outputs in memory, which last for one piece of work.
- `cache`: outputs in a file, which last until the user deletes it.
- `batch`: a game with some of its items, and what each of them has cost.
- `progress`: the bars that show the count.
"""
