instruction: I am staff number 2. Please cancel my leave in August.
solution:
  - {call: get_leave, args: {staff_id: 2}, save: leave}
  - {call: cancel_leave, args: {staff_id: 2, absence_id: "${leave.booked.0.id}"}}
  - reply: It is cancelled.
faults:
  - {kind: model_rate_limited, on_calls: [2]}
