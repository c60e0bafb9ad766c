instruction:
  - I am staff number 1. I would like 10 days from 6 October 2031.
  - Then give up my August leave for it.
solution:
  - {call: get_leave, args: {staff_id: 1}, save: leave}
  - reply: You have only ${leave.days_left} days left. Shall I cancel something?
  - {call: cancel_leave, args: {staff_id: 1, absence_id: "${leave.booked.1.id}"}}
  - {call: book_leave, args: {staff_id: 1, first_day: 2031-10-06, days: 10}}
  - reply: August is cancelled, and October is booked.
checks:
  - {not_called: cancel_leave, turn: 1}
