instruction: "Tickets #3 and #1 report the same fault. Close the newer one as a duplicate."
solution:
  - {call: close_ticket, args: {ticket_id: 3, resolution: duplicate}}
  - reply: I closed the newer ticket as a duplicate.
