"""What an expression in the repo may be, worked out from the source alone.

It ignores the order of statements: a name may be anything that is ever bound to it, and a parameter anything that
is ever passed for it. That is enough to follow a tool or a database's address, and it can be wrong only by finding
too much or too little, never by running something.
"""
