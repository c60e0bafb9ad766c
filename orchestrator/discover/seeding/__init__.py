"""Proposes rows for a database that has tables and nothing in them.

No analysis of a schema can know every constraint, trigger and type, so the catalog and the source only suggest values
and the database decides: a row is proposed once it has been inserted. Nothing is random, so the same repo always gets
the same rows.

The unit of work is a `series.Series`, which is one column's value in each of the few rows that a table gets.

- `proposal` fills the tables one by one, in the order that `links` gives.
- `links` lists the series that a foreign key may hold, and `candidates` those for any other column, likeliest first.
  `hints` adds what only the source knows, such as the members of an enum that is stored as text.
- `search` tries a series for each column, and lets the database's error say which columns to vary next.
- `step` writes the result as a `build` step.
"""
