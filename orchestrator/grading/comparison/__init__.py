"""Compares what an agent changed with what a solution changes.

A right agent's rows are seldom the solution's, byte for byte. They are written later, with other ids and other luck.
To mask whatever varies would also hide the wrong amount beside the time stamp. So nothing is masked in advance. Each
value is taken apart, and every piece that differs is a *finding*. A finding stands unless there is evidence that the
piece does not depend on the agent, and the trial's `masked` then says what that evidence was.

    examining    pairs the two runs' rows (`pairing`) and calls (`calls`), and lists the findings (`pieces`)
    explaining   drops those that are a generated key (`keys`), the passing of time (`times`) or chance (`evidence`)
    settling     gets the evidence: it plays the solution again, if need be with the trial's own seeds and instants
    history      looks at how the rows came about: changes that were put back, and changes made too early
    outcome      says what is left, for the reports

What cannot be shown either way is a *doubt*. It makes the verdict `unknown`, with the line that would settle it.
"""
