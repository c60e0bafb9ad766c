# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: 0f64f202cae8
clock: '2030-01-15T12:00:00Z'
solution:
  - call: book_room
    args: {room_id: 2, member_id: 1, day: '2031-03-04', people: 6}
    status: ok
    result: {booking_id: 100}
    changes:
      bookings:
        inserted:
          - id: 100
            room_id: 2
            member_id: 1
            day: '2031-03-04'
            people: 6
            created_at: <now>
            status: held
  - call: cancel_booking
    args: {booking_id: 1}
    status: ok
    result: {booking_id: 1, status: cancelled}
    changes:
      bookings:
        updated:
          - {where: {id: 1}, from: {status: held}, to: {status: cancelled}}
