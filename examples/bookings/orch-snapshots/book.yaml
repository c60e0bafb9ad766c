# What a scenario's solution does. orch writes this file: review it, and commit it.
version: 1
scenario: b8fc23733113
clock: '2030-01-15T12:00:00Z'
solution:
  - call: book_room
    args: {room_id: 2, member_id: 1, day: '2031-03-05', people: 5}
    status: ok
    result: {booking_id: 100}
    changes:
      bookings:
        inserted:
          - id: 100
            room_id: 2
            member_id: 1
            day: '2031-03-05'
            people: 5
            created_at: <now>
            status: held
