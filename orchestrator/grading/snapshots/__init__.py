"""Pins what a solution does, so that a tool which breaks cannot take the expected rows with it.

A trial is compared with the solution, and the solution runs the same tools. If one of them starts to charge twice, both
do, and the trial passes. So what the solution did is kept in a reviewed file, and each proof is held against it.

That file must not change unless a tool does. Yet two plays seldom agree on every id and time stamp. Nothing is left out
on a guess: the solution is played more than once, and only the pieces that are seen to differ get a name.

    steps       one play as plain data: each call with its status, its result and its changes
    aligning    the rows and shuffled lists of several plays, in one order
    naming      several plays as one, with names such as `<id 1>` and `<now+30m>` for what differs between them
    shortening  a count and a digest in place of what is too large to review
    observing   makes the plays, and puts them through those four
    matching    finds the differences from what is pinned, with `texts` for a single value
    describing  words those as a change in a tool
    files       where a snapshot is kept, and its format

`project/snapshots.py` decides when a file is written, and at which instant the solution is played.
"""
