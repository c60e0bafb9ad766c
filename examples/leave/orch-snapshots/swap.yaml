# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: f788121c18c1
clock: '2030-01-15T12:00:00Z'
solution:
  - call: get_leave
    args: {staff_id: 1}
    status: ok
    result:
      days_left: 5
      booked:
        - {id: 1, first_day: '2031-04-07', days: 10}
        - {id: 2, first_day: '2031-08-04', days: 10}
  - call: cancel_leave
    args: {staff_id: 1, absence_id: 2}
    status: ok
    result: {days_left: 15, booked: [{id: 1, first_day: '2031-04-07', days: 10}]}
    changes:
      absences:
        deleted:
          - {id: 2, staff_id: 1, first_day: '2031-08-04', days: 10}
  - call: book_leave
    args: {staff_id: 1, first_day: '2031-10-06', days: 10}
    status: ok
    result:
      days_left: 5
      booked:
        - {id: 1, first_day: '2031-04-07', days: 10}
        - {id: 4, first_day: '2031-10-06', days: 10}
    changes:
      absences:
        inserted:
          - {id: 4, staff_id: 1, first_day: '2031-10-06', days: 10}
