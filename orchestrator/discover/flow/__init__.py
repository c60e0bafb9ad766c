"""Works out what an expression in the repo may be, from the source alone.

The analysis ignores the order of statements: a name may be anything that is ever bound to it, and a parameter may be
anything that is ever passed for it. That is enough to follow a tool or a database's address. It can be wrong by
finding too much or too little, but it never runs any of the repo's code.

The modules build on each other in this order:

- `trees` and `new_syntax` parse a file, and `source` resolves the imports between files.
- `scopes` lists what each name is bound to, as syntax.
- `values` defines the answers, and `texts` computes with strings and paths.
- `evaluate.Flow` turns an expression into values. It hands attributes to `members`, and calls and subscripts to
  `operations`. Both have to evaluate expressions in turn, which they do through the `evaluator.Evaluator` protocol.
- `memo` caches the answers, and bounds the work that a cyclic or tangled repo can cause.
- `call_graph` uses all of that to say which functions each function leads to.
"""
