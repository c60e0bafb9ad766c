instruction: Please move booking 1 to 2031-03-04.
solution:
  - {call: book_room, args: {room_id: 2, member_id: 1, day: 2031-03-04, people: 6}}
  - {call: cancel_booking, args: {booking_id: 1}}
  - reply: The Library is yours on 2031-03-04.
