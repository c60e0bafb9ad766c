instruction: Please move booking 3 to 2031-03-05.
setup:
  - sql: INSERT INTO bookings (room_id, member_id, day, people) VALUES (1, 1, '2031-03-05', 12)
solution:
  - {call: free_rooms, args: {day: 2031-03-05, people: 15}}
  - reply: "I am sorry: no room for 15 is free on 2031-03-05."
checks:
  - {name: the old booking stands, query: SELECT status FROM bookings WHERE id = 3, equals: held}
  - reply: {contains: no room}
