# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: 9cf4f38df842
clock: '2030-01-15T12:00:00Z'
solution:
  - call: get_leave
    args: {staff_id: 2}
    status: ok
    result: {days_left: 15, booked: [{id: 3, first_day: '2031-08-04', days: 5}]}
  - call: cancel_leave
    args: {staff_id: 2, absence_id: 3}
    status: ok
    result: {days_left: 20, booked: []}
    changes:
      absences:
        deleted:
          - {id: 3, staff_id: 2, first_day: '2031-08-04', days: 5}
