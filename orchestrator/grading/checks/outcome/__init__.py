"""The `outcome` check: what the tool said, what the agent claimed, what the world shows and who did it.

An effect may come late, come twice, be taken back, or be another actor's work, and the final rows tell none of those
apart. So the check watches the count of rows over time (`watching`, with `readback` and `timeline`), and then reads
that together with the agent's calls and its claim (`judging`).
"""
