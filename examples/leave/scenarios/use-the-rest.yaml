instruction: I am staff number 1. Book all the leave that I have left, from 1 December 2031.
solution:
  - {call: get_leave, args: {staff_id: 1}, save: leave}
  - {call: book_leave, args: {staff_id: 1, first_day: 2031-12-01, days: "${leave.days_left}"}}
  - reply: I have booked your last ${leave.days_left} days.
