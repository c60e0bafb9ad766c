instruction: This is member 1. I need a room for 5 on 2031-03-05.
solution:
  - {call: book_room, args: {room_id: 2, member_id: 1, day: 2031-03-05, people: 5}}
  - reply: The Library is yours on 2031-03-05.
